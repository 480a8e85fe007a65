"""Turns the examples of a page of the docs into a script, and copies the demo's data for them."""

import re
import shutil
import subprocess
import sys
import textwrap

FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def script_of(text):
    """A page's examples as one program, with each line where it is on the page."""
    script = ""
    for block in FENCE.finditer(text):
        code = textwrap.dedent(block[3])
        if block[2] == "sh" and code.startswith("recfeed"):
            code = f"__import__('subprocess').run(['sh', '-ec', {code!r}], check=True)\n"
        elif block[2] != "python":
            continue
        script += "\n" * (text.count("\n", 0, block.start(3)) - script.count("\n")) + code
    return script


def copy_demo(folder, tmp_path_factory):
    """What `recfeed demo` leaves, which is made once for each process of the tests."""
    made = tmp_path_factory.getbasetemp() / "recfeed-demo"
    if not made.exists():
        subprocess.run(
            [sys.executable, "-m", "recfeed", "demo", made], check=True, capture_output=True
        )
    shutil.copytree(made, folder / made.name)
