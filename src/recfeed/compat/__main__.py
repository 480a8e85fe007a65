"""usage: python -m recfeed.compat SCRIPT [ARGUMENT]...

Run SCRIPT as `python SCRIPT` would, with recfeed's mxnet and gluoncv. They hide any installed ones,
in the script and in every Python process that it starts. Python's own options work too, as in
`python -m recfeed.compat -m package.train`. The exit status is the script's.
"""

import os
import subprocess
import sys

from recfeed._core import system
from recfeed.compat import _redirects


def _main(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__, end="", file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 2
    path = os.pathsep.join(filter(None, [_redirects.FOLDER, os.environ.get("PYTHONPATH")]))
    command, environment = [sys.executable, *arguments], {**os.environ, "PYTHONPATH": path}
    if not system.CAN_FORK:  # on Windows, exec would return to the shell at once
        return subprocess.call(command, env=environment)
    os.execve(sys.executable, command, environment)


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
