"""Pins every public name, signature and flag. The list may grow, and nothing may leave it.

After adding to the interface, run `python tests/test_public_interface.py` to write the list anew.
"""

import ast
import dataclasses
import importlib
import importlib.util
import inspect
import pkgutil
import re
import textwrap
from pathlib import Path

import click
import pytest
from support import DATA

import recfeed as rf
from recfeed._cli.main import recfeed
from recfeed._tools.check.problems import Problem
from recfeed._tools.check.report import ClassCount, Report
from recfeed._tools.pack.pack import Packed
from recfeed._tools.seek_index import Indexed
from recfeed.detection._detections import Detections

PACKAGE = Path(rf.__file__).parent
PINNED = DATA / "public.txt"
NEEDS = {
    "recfeed.compat.torch": "torch",
    "recfeed.compat.transformers": "transformers",
    "recfeed.ray": "ray",
}
# Nobody can import these by a public name, but public functions return them.
RESULTS = (ClassCount, Detections, Indexed, Packed, Problem, Report)


def public_modules(name="recfeed", path=PACKAGE):
    yield name
    for found in pkgutil.iter_modules([str(path)]):
        if not found.name.startswith("_"):
            yield from public_modules(f"{name}.{found.name}", path / found.name)


def signature_of(function):
    parameters = inspect.signature(function).parameters.values()
    plain = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return re.sub(r"<.*?>", "...", str(plain))  # such defaults print as addresses


def assigned_by(function):
    """The attributes that a method gives to `self`, which its class does not show."""
    if inspect.isfunction(function) and function.__code__.co_filename.startswith(str(PACKAGE)):
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))):
            is_stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if is_stored and ast.unparse(node.value) == "self":
                yield node.attr


def own_members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("recfeed")]
    return [item for base in ours for item in vars(base).items()]


def lines_of_class(name, kind):
    has_constructor = "__init__" in dict(own_members(kind))
    yield name + (signature_of(kind.__init__) if has_constructor else "")
    yield from lines_of_members(name, kind)


def lines_of_members(name, kind):
    members = {
        each for member, value in own_members(kind) for each in (member, *assigned_by(value))
    }
    if dataclasses.is_dataclass(kind):
        members |= {field.name for field in dataclasses.fields(kind)}
    for member in sorted(member for member in members if not member.startswith("_")):
        value = getattr(kind, member, None)
        is_called = inspect.isfunction(value) or inspect.ismethod(value) or inspect.isclass(value)
        if member != "describe":  # it takes a Plan, which is private
            yield f"{name}.{member}" + (signature_of(value) if is_called else "")


def lines_of(module_name):
    module = importlib.import_module(module_name)
    for member in sorted(module.__all__):
        name, value = f"{module_name}:{member}", getattr(module, member)
        if inspect.isclass(value):
            yield from lines_of_class(name, value)
        else:
            yield name + (signature_of(value) if inspect.isfunction(value) else "")


def result_lines():
    return [line for kind in RESULTS for line in lines_of_members(f"result:{kind.__name__}", kind)]


def command_lines():
    for name in recfeed.list_commands(None):
        for parameter in recfeed.get_command(None, name).params:
            is_flag = isinstance(parameter, click.Option)
            spellings = parameter.opts + parameter.secondary_opts if is_flag else ["ARGUMENT"]
            yield from (f"command:{name} {spelling}" for spelling in spellings)


def pinned(owner):
    return [line for line in PINNED.read_text().splitlines() if line.startswith(f"{owner}:")]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.frameworks] if name in NEEDS else [])
        for name in public_modules()
    ],
)
def test_a_module_has_its_pinned_interface(name):
    if name in NEEDS and importlib.util.find_spec(NEEDS[name]) is None:
        pytest.skip(f"needs {NEEDS[name]}")
    assert list(lines_of(name)) == pinned(name)


def test_no_module_has_gone():
    owners = {line.partition(":")[0] for line in PINNED.read_text().splitlines()}
    assert owners <= {"command", "result", *public_modules()}


def test_the_results_have_their_pinned_fields():
    assert result_lines() == pinned("result")


def test_a_source_that_is_made_of_others_adds_no_names():
    joined = rf.open([DATA / "golden/cls/jpeg.rec", DATA / "golden/cls/png.rec"])
    for source in (joined, joined.subset([0])):
        added = {name for name in dir(source) if not name.startswith("_")} - {*dir(rf.Source)}
        assert added == {"category_ids", "image_ids"}  # as COCO has


def test_the_command_has_its_pinned_flags():
    assert list(command_lines()) == pinned("command")


if __name__ == "__main__":
    lines = [line for name in public_modules() for line in lines_of(name)]
    PINNED.write_text("\n".join([*lines, *result_lines(), *command_lines()]) + "\n")
