"""The commands `mcp-conform` and `mcpconform`, which hand over to the binary."""

import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

from . import BINARY


def leave_own_environment() -> None:
    """Takes the environment that `uvx` made for this package off the front of PATH.

    Otherwise `python server.py` would get its Python, which lacks the server's
    packages. One that holds more, as after `uvx --with`, is meant for the server.
    """
    first, _, rest = os.environ.get("PATH", "").partition(os.pathsep)
    installed = Path(__file__).parents[1].glob("*.dist-info")
    if (
        "UV" in os.environ
        and Path(first) == Path(sysconfig.get_path("scripts"))
        and Path(os.environ.get("VIRTUAL_ENV", "")) != Path(sys.prefix)
        and len(list(installed)) == 1
    ):
        os.environ["PATH"] = rest


def main() -> None:
    leave_own_environment()
    command = [str(BINARY), *sys.argv[1:]]
    if sys.platform == "win32":
        # Windows cannot replace a process. The console sends Ctrl-C to the binary
        # too, so this only has to stay until that has cleaned up.
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        sys.exit(subprocess.call(command))
    # Python ignores these, and the server under test would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(BINARY, command)


if __name__ == "__main__":
    main()
