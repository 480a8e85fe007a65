"""Runs the examples of the README and the docs on the demo's data, and follows their links."""

import ast
import importlib.util
import inspect
import os
import re
import runpy
import shlex
import subprocess
import sys

import pytest
from support import ROOT
from support.doc_examples import FENCE, copy_demo, script_of

import recfeed as rf
from recfeed._cli.main import recfeed

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
FROM_THE_ROOT = {"changelog.md", "contributing.md"}  # docs/hooks.py brings them into the site
# The modules whose names are in the generated reference. MXNet's and GluonCV's have their own page.
GENERATED = [
    *("recfeed", "recfeed.transforms", "recfeed.samplers", "recfeed.detection", "recfeed.ray"),
    *("recfeed.compat", "recfeed.compat.torch", "recfeed.compat.transformers"),
]
# What an example may use without recfeed's needing it.
OPTIONAL = {
    *("torch", "torchvision", "timm", "lightning", "accelerate", "transformers", "jax"),
    *("albumentations", "cv2", "pandas", "fsspec", "ray", "pycocotools", "webdataset"),
    *("datasets", "pyarrow"),
}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def packages_of(script):
    """Those that it imports, and those that it names as a loader's `output`."""
    names = []
    for node in ast.walk(ast.parse(script)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names.append(node.module)
        elif isinstance(node, ast.keyword) and node.arg == "output":
            names.append(str(getattr(node.value, "value", "")))
    return {name.partition(".")[0] for name in names}


def run_examples(text, scratch, tmp_path_factory):
    """They get only what a reader has after `recfeed demo`."""
    script = script_of(text)
    for name in sorted(packages_of(script) & OPTIONAL):
        if importlib.util.find_spec(name) is None:
            pytest.skip(f"the page's examples need {name}")
    (scratch / "page.py").write_text(script, "utf-8")
    (scratch / "recfeed").write_text(
        f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m recfeed "$@"\n'
    )
    (scratch / "recfeed").chmod(0o755)
    (scratch / "data").mkdir()
    copy_demo(scratch / "data", tmp_path_factory)
    return subprocess.run(
        [sys.executable, scratch / "page.py"],
        cwd=scratch / "data",
        env={
            **os.environ,
            "PATH": f"{scratch}{os.pathsep}{os.environ['PATH']}",
            "NO_ALBUMENTATIONS_UPDATE": "1",
        },
        capture_output=True,
        text=True,
    )


def pages_with_examples():
    for page in PAGES:
        if script := script_of(page.read_text("utf-8")):
            marks = [pytest.mark.frameworks] if packages_of(script) & OPTIONAL else []
            yield pytest.param(page, marks=marks, id=name_of(page))


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_the_examples_run(page, tmp_path, tmp_path_factory):
    done = run_examples(page.read_text("utf-8"), tmp_path, tmp_path_factory)
    assert done.returncode == 0, f"page.py has the line numbers of {page.name}:\n{done.stderr}"


@pytest.mark.parametrize(
    "block", ["```python\nassert x == 2\n```", "```sh\nrecfeed info absent.rec\ntrue\n```"]
)
def test_a_broken_example_fails_at_its_line(block, tmp_path, tmp_path_factory):
    done = run_examples(
        f"# Title\n\n```python\nx = 1\n```\n\n{block}\n", tmp_path, tmp_path_factory
    )
    assert done.returncode == 1
    assert 'page.py", line 8' in done.stderr
    assert "NameError" not in done.stderr


def prose_of(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose_of(page))):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in anchors_of(target), link


@pytest.mark.parametrize("name", recfeed.list_commands(None))
def test_every_command_and_flag_is_described(name):
    assert f"<!-- help: {name} -->" in prose_of(ROOT / "docs/reference/command.md")
    options = [own for own in recfeed.get_command(None, name).params if own.opts[0][0] == "-"]
    assert [option.opts[0] for option in options if not option.help] == []


def exports_of(module):
    """Read from the source, since importing `recfeed.ray` would need Ray."""
    path = ROOT / "src" / module.replace(".", "/")
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8")
    names = ast.literal_eval(re.search(r"^__all__ = (\[.*?\])", source, re.M | re.S)[1])
    return [f"{module}.{name}" for name in names]


def generated_names():
    pages = (ROOT / "docs/reference/api").glob("*.md")
    return [name for page in pages for name in re.findall(r"^::: (\S+)", prose_of(page), re.M)]


def test_every_public_name_is_on_one_page_of_the_reference():
    public = {name for module in GENERATED for name in exports_of(module)} - {*GENERATED}
    shown = [name for name in generated_names() if name not in GENERATED and "._" not in name]
    assert sorted(shown) == sorted(public)


@each_page
def test_cross_references_name_what_the_reference_shows(page):
    shown = set(generated_names())
    for name in re.findall(r"\]\[(recfeed[\w.]*)\]", prose_of(page)):
        assert name in shown or name.rpartition(".")[0] in shown, name


def test_the_site_and_the_tables_of_pages_have_every_page():
    def linked_from(index):
        paths = re.findall(r"\]\(([^)#\s]+\.md)", prose_of(index))
        return {(index.parent / path).resolve() for path in paths} | {index}

    pages = set((ROOT / "docs").rglob("*.md"))
    nav = re.findall(r"^ +- (\S+\.md)$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.M)
    assert {ROOT / "docs" / name for name in nav if name not in FROM_THE_ROOT} == pages
    indexes = ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "docs/reference/README.md"
    assert pages - set().union(*map(linked_from, indexes)) == set()


def test_the_pages_that_the_code_names_exist():
    """In docstrings, comments and error messages."""
    folders = "src", "native", "examples", "benchmarks"
    files = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    assert [
        f"{name_of(path)}: {page}"
        for path in files
        if path.suffix in (".py", ".cpp", ".h")
        for page in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", path.read_text("utf-8"))
        if not (ROOT / page).exists()
    ] == []


@pytest.mark.frameworks
def test_the_reference_has_the_true_defaults_and_no_assignments():
    griffe = pytest.importorskip("griffe")
    extensions = griffe.load_extensions("dataclasses", str(ROOT / "docs" / "for_readers.py"))
    package = griffe.load(
        "recfeed", search_paths=[ROOT / "src"], extensions=extensions, allow_inspection=False
    )
    for name, real in [
        ("Loader", rf.Loader),
        ("check", rf.check),
        ("transforms.RandomErasing", rf.transforms.RandomErasing),
        ("detection.SSDTargets", rf.detection.SSDTargets),
    ]:
        shown = {p.name: p.default for p in package[name].parameters}
        for parameter in inspect.signature(real).parameters.values():
            if parameter.default is not parameter.empty:
                assert ast.literal_eval(str(shown[parameter.name])) == parameter.default
    assert package["Source.sizes"].docstring.value == rf.Source.sizes.__doc__
    assert package["transforms.Resize"].docstring.parse("google")[-1].kind.value == "examples"
    assert "classes" not in package["ImageFolder"].members


def test_the_gallery_is_drawn_and_has_every_step(tmp_path, tmp_path_factory):
    copy_demo(tmp_path, tmp_path_factory)
    gallery = runpy.run_path(str(ROOT / "docs/gallery.py"))
    gallery["main"](tmp_path / "recfeed-demo", tmp_path / "out")
    assert sorted(os.listdir(tmp_path / "out")) == sorted(os.listdir(ROOT / "docs/gallery"))
    shown = {type(step).__name__ for steps in gallery["SHEETS"].values() for step in steps}
    named = re.findall(r"`(\w+)`", prose_of(ROOT / "docs/gallery.md"))
    steps = {
        name for name in rf.transforms.__all__ if inspect.isclass(getattr(rf.transforms, name))
    }
    assert steps - shown - set(named) == set()
