"""Which modules are the user's own, and what their code names."""

from __future__ import annotations

import dis
import functools
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

_FRAMEWORKS = {"recfeed", "numpy", "torch", "torchvision", "PIL", *sys.stdlib_module_names}


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    folders = [paths["stdlib"], paths["purelib"], paths["platlib"], site.getusersitepackages()]
    folders += [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)


def is_users(module_name: str | None) -> bool:
    top = (module_name or "").partition(".")[0]
    if top == "__main__":
        return True
    if top in _FRAMEWORKS or (module := sys.modules.get(top)) is None:
        return False
    path = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
    return path is None or not os.path.realpath(path).startswith(_installed_folders())


class UserModules:
    """Those that are not installed, and any that define one of `roots`."""

    def __init__(self, roots: list[Any]) -> None:
        kinds = [root if isinstance(root, FunctionType) else type(root) for root in roots]
        homes = {kind.__module__ or "" for kind in kinds}
        self._covered: dict[str | None, bool] = {
            name: True for name in homes if name.partition(".")[0] not in _FRAMEWORKS
        }

    def covers(self, module_name: str | None) -> bool:
        if module_name not in self._covered:
            self._covered[module_name] = is_users(module_name)
        return self._covered[module_name]


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)
        elif isinstance(constant, str) and constant.isidentifier():  # as in getattr(tables, "A")
            yield constant


def globals_in(code: CodeType) -> set[str]:
    names = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    return names.union(*(globals_in(inner) for inner in code.co_consts if type(inner) is CodeType))
