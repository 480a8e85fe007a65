"""Every public name describes each of its arguments, and has an example that runs."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from support.doc_examples import copy_demo

import recfeed as rf
from recfeed import transforms as T

MODULES = ["recfeed", "recfeed.transforms", "recfeed.samplers", "recfeed.detection"]
# The other compatibility layers have their libraries' interfaces, and those libraries' manuals.
NEEDS = {"recfeed.compat.torch": "torch", "recfeed.ray": "ray"}
EXAMPLE_NEEDS = {"Albumentations": "albumentations"}

each_module = pytest.mark.parametrize(
    "name", [*MODULES, *(pytest.param(name, marks=pytest.mark.frameworks) for name in NEEDS)]
)


def public_callables(name):
    """An error or a warning that adds nothing to Python's takes only a message."""
    if name in NEEDS:
        pytest.importorskip(NEEDS[name], reason=f"needs {NEEDS[name]}")
    module = importlib.import_module(name)
    plain = rf.RecfeedError, rf.ConfigError, rf.FormatError, rf.DataWarning
    values = (getattr(module, member) for member in module.__all__)
    return [value for value in values if callable(value) and value not in plain]


def undescribed(function):
    entries = re.findall(r"^ +([*\w, ]+): \S", inspect.getdoc(function) or "", re.MULTILINE)
    described = {"self", *re.findall(r"\w+", " ".join(entries))}
    return [name for name in inspect.signature(function).parameters if name not in described]


def methods_of(value):
    for name, member in vars(value).items() if inspect.isclass(value) else ():
        is_method = inspect.isfunction(member) or isinstance(member, (classmethod, staticmethod))
        if is_method and not name.startswith("_") and name != "describe":
            yield getattr(value, name)


def test_a_missing_argument_is_noticed():
    def crop(size, fill, mode):
        """Crop, with a fill.

        Args:
            size, mode: Described.
        """

    assert undescribed(crop) == ["fill"]


@each_module
def test_every_argument_is_described(name):
    found = [each for value in public_callables(name) for each in (value, *methods_of(value))]
    assert [each.__qualname__ for each in found if not inspect.getdoc(each)] == []
    assert {each.__qualname__: names for each in found if (names := undescribed(each))} == {}


@each_module
def test_every_name_has_an_example(name):
    assert [own.__name__ for own in public_callables(name) if ">>>" not in own.__doc__] == []


def run_examples(value):
    """In a folder that has the demo's data, with the names that the reference lists."""
    source = rf.open("recfeed-demo/photos", split="train")
    for each in (value, *methods_of(value)):
        names = {"rf": rf, "recfeed": rf, "T": T, "np": np, "Path": Path, "source": source}
        names["steps"] = [T.RandomResizedCrop(64)]
        text = inspect.getdoc(each)
        test = doctest.DocTestParser().get_doctest(text, names, each.__qualname__, None, 0)
        assert not doctest.DocTestRunner().run(test).failed, each.__qualname__


@pytest.mark.parametrize(
    "name", [*MODULES, pytest.param("recfeed.compat.torch", marks=pytest.mark.frameworks)]
)
def test_the_examples_run(name, tmp_path, tmp_path_factory, monkeypatch):
    """Ray's are run on the cluster of ray_cases.py."""
    copy_demo(tmp_path, tmp_path_factory)
    monkeypatch.chdir(tmp_path)
    for value in public_callables(name):
        if value.__name__ not in EXAMPLE_NEEDS:
            run_examples(value)


@pytest.mark.frameworks
@pytest.mark.parametrize(("member", "package"), EXAMPLE_NEEDS.items())
def test_the_examples_that_need_a_package_run(
    member, package, tmp_path, tmp_path_factory, monkeypatch
):
    pytest.importorskip(package, reason=f"needs {package}")
    copy_demo(tmp_path, tmp_path_factory)
    monkeypatch.chdir(tmp_path)
    run_examples(getattr(T, member))
