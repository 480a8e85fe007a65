"""For MkDocs: brings in the files outside docs/ that the pages link to, and the commands' help."""

import posixpath
import re
from pathlib import Path

import click
from mkdocs.structure.files import File

from recfeed._cli.main import recfeed

ROOT = Path(__file__).resolve().parent.parent
PAGES = {
    "README.md": "index.md",
    "CONTRIBUTING.md": "contributing.md",
    "CHANGELOG.md": "changelog.md",
}
FOLDERS = ("examples", "benchmarks")


def on_files(files, config):
    for name, page in PAGES.items():
        files.append(File.generated(config, page, abs_src_path=str(ROOT / name)))
    for path in [ROOT / "LICENSE", *(p for folder in FOLDERS for p in (ROOT / folder).glob("*.*"))]:
        name = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, page, config, files):
    """In the site, what was beside docs/ lies within it."""
    uri = page.file.src_uri
    folder = "" if uri in PAGES.values() else posixpath.dirname(f"docs/{uri}")

    def moved(found):
        path = posixpath.normpath(posixpath.join(folder, found[1]))
        path = PAGES.get(path, path.removeprefix("docs/"))
        return f"]({posixpath.relpath(path, posixpath.dirname(uri) or '.')}"

    markdown = re.sub(r"\]\((?!\w+://)([^)#\s]+)(?=[)#])", moved, markdown)
    return re.sub(r"<!-- help: (.+) -->", lambda found: help_of(found[1]), markdown)


def help_of(name):
    """A command's `--help`. The source options, which most commands share, are shown only once."""
    is_shared = name == "source options"
    command = recfeed.get_command(None, "info" if is_shared else name)
    context = click.Context(command, info_name=f"recfeed {command.name}", terminal_width=92)
    own, _, shared = command.get_help(context).partition("\nSource options:\n")
    return f"```text\n{(shared if is_shared else own).rstrip()}\n```"
