"""Wraps functions of Accelerate, which has no hook for a loader that is not torch's own."""

from __future__ import annotations

import copy
import functools
import sys
import types
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from typing import Any


@functools.cache
def support_accelerate() -> None:
    """Wrap them now if the user has imported Accelerate, and otherwise when the user does."""
    if sys.modules.get("accelerate"):
        _wrap_accelerate()
    else:
        sys.meta_path.insert(0, _ImportHook())


def _wrap_accelerate() -> None:
    from recfeed._loader.trainers.accelerate import WRAPPERS

    for function, wrapper in WRAPPERS.items():
        _wrap_in_place(function, wrapper)


def _wrap_in_place(function: Any, wrapper: Callable[..., Any]) -> None:
    """Make `function(...)` call `wrapper(original, ...)`.

    The function keeps its identity, because scripts and transformers have imported it by name.
    """
    code = function.__code__
    original = types.FunctionType(code, function.__globals__, closure=function.__closure__)
    original.__defaults__, original.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    function.__wrapped__ = original  # for `inspect.signature`
    function.__code__ = _forward.__code__.replace(co_freevars=code.co_freevars)
    function.__kwdefaults__ = {"_to": functools.partial(wrapper, original)}


def _forward(*args: Any, _to: Callable[..., Any], **options: Any) -> Any:
    return _to(*args, **options)


class _ImportHook:
    """Finds Accelerate as the other finders do, and wraps it once it has been imported."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "accelerate":
            return None
        specs = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_wrap(module: types.ModuleType) -> None:
                execute(module)
                _wrap_accelerate()

            spec.loader = copy.copy(spec.loader)  # one loader may serve many modules
            spec.loader.exec_module = execute_and_wrap  # type: ignore[method-assign]
        return spec
