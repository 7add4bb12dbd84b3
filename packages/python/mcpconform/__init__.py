"""The mcp-conform command, and its pytest plugin."""

import sys
from pathlib import Path

# Kept inside the package, since another project installs a script of the same name.
BINARY = Path(__file__).with_name(
    "mcp-conform.exe" if sys.platform == "win32" else "mcp-conform"
)
