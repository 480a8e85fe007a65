"""Steps as a command takes them: written as in Python, but read and never run as code."""

from __future__ import annotations

import ast
from typing import Any

from recfeed import transforms
from recfeed._core import validate
from recfeed._core.errors import ConfigError

_EXAMPLE = "'RandomResizedCrop(224), RandomHorizontalFlip(p=0.5)'"
_OTHERWISE = " Leave it out, or call rf.preview in Python, which takes any transform."
_MAX_CHARACTERS = 10_000


def parse(text: str) -> list[Any]:
    try:
        if len(text) > _MAX_CHARACTERS:
            raise ValueError(f"it has more than {_MAX_CHARACTERS:,} characters")
        steps = _value(ast.parse(text.strip(), mode="eval").body)
    except ConfigError:
        raise
    except (
        SyntaxError,
        ValueError,
        TypeError,
        ArithmeticError,
        RecursionError,
        MemoryError,
    ) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise ConfigError(f"--steps cannot be read: {reason}. Write it as {_EXAMPLE}.") from None
    steps = list(steps) if isinstance(steps, (list, tuple)) else [steps]
    if bare := [step.__name__ for step in steps if isinstance(step, type)]:
        raise ConfigError(f"--steps names {bare[0]} without its brackets. Write it as {_EXAMPLE}.")
    return steps


def _value(node: ast.expr) -> Any:
    if isinstance(node, (ast.List, ast.Tuple)):
        return (list if isinstance(node, ast.List) else tuple)(map(_value, node.elts))
    if isinstance(node, ast.Call):
        options = {str(keyword.arg): _value(keyword.value) for keyword in node.keywords}
        return _value(node.func)(*map(_value, node.args), **options)
    if isinstance(node, (ast.Name, ast.Attribute)):
        name = ast.unparse(node).removeprefix("T.")
        if name not in transforms.__all__:
            hint = validate._hint(name.rpartition(".")[2], transforms.__all__)
            raise ConfigError(
                f"--steps names {name!r}, which is not in recfeed.transforms.{hint or _OTHERWISE}"
            )
        return getattr(transforms, name)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):  # as in ratio=(3/4, 4/3)
        return _value(node.left) / _value(node.right)
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"{ast.unparse(node)} is neither a step nor a plain value") from None
