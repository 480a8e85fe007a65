"""For mkdocstrings: shows the interface as a caller sees it, and not as the source spells it."""

import posixpath
import re
from pathlib import Path

import griffe

DOCS = Path(__file__).resolve().parent


class ForReaders(griffe.Extension):
    """It must follow `dataclasses`, which makes signatures of the attributes that this drops."""

    def on_package(self, *, pkg, **_):
        tidy(pkg)


def tidy(node):
    if node.docstring:
        node.docstring.value = for_the_site(node.docstring.value)
    if node.is_function:
        for parameter in node.parameters:
            parameter.default = spelt_out(parameter.default, node.modules_collection)
            if str(parameter.annotation) == "Any":
                parameter.annotation = None
    for member in list(node.members.values()):
        if member.is_alias:
            continue
        if node.is_class and member.is_attribute and not member.docstring:
            tidy_attribute(member)
        else:
            tidy(member)


def for_the_site(docstring):
    text = re.sub(r"\bdocs/([\w/-]+\.md)", link_to, docstring)
    # In "height, width: ...", what follows an ordinary space would be read as the type.
    text = re.sub(r"(?m)(?<=^    )\w+(, \w+)+:", lambda found: found[0].replace(" ", "\xa0"), text)
    # Only the plural is shown as code. Markdown would take `>>>` for a nested quotation.
    return re.sub(r"(?m)^Example:$", "Examples:", text)


def link_to(found):
    """A docstring names a page by its path, and is shown on a page of docs/reference/api."""
    if not (DOCS / found[1]).exists():  # tests/test_docs.py reports it
        return found[0]
    title = (DOCS / found[1]).read_text("utf-8").partition("\n")[0].removeprefix("# ")
    return f"[{title}]({posixpath.relpath(found[1], 'reference/api')})"


def spelt_out(default, modules):
    """A constant's value in place of its private name."""
    is_name = isinstance(default, (griffe.ExprName, griffe.ExprAttribute))
    if is_name and re.fullmatch(r"recfeed\..*\.[A-Z_]+", default.canonical_path):
        value = modules[default.canonical_path].value
        is_marked = isinstance(value, griffe.ExprCall) and str(value.function) == "_Default"
        return value.arguments[0] if is_marked else value
    return default


def tidy_attribute(attribute):
    """One with no docstring would be shown as the line that assigns it."""
    value = attribute.value
    if isinstance(value, griffe.ExprCall) and str(value.function) == "Lazy":
        attribute.docstring = griffe.Docstring(value.arguments[-1].strip("'\""), parent=attribute)
        attribute.value = None
    elif "property" not in attribute.labels:
        del attribute.parent[attribute.name]
