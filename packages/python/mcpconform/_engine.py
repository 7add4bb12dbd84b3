"""Runs the engine once and reads its JSON report."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import TypedDict

from . import BINARY


class Result(TypedDict):
    """One check in one revision, as the engine has decided it."""

    id: str
    revision: str
    status: str
    red: bool
    message: str
    text: str
    # The SDK, if every finding comes with it.
    sdk: str | None


class Run(TypedDict):
    """Plain data, so that pytest-xdist can send it to its workers."""

    results: list[Result]
    stderr: str
    # Why there are no results.
    error: str | None


def run(folder: Path, arguments: list[str]) -> Run:
    with subprocess.Popen(
        [str(BINARY), "run", "--format=json", *arguments],
        cwd=folder,
        env=_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as engine:
        try:
            stdout, stderr = engine.communicate()
        except KeyboardInterrupt:
            # On Windows this would kill it, and it has the console's Ctrl-C anyway.
            if sys.platform != "win32":
                engine.terminate()
            engine.communicate()
            raise
    results = _results(engine.returncode, stdout)
    if results is None:
        error = f"mcp-conform gave no verdict (exit status {engine.returncode})"
        return Run(results=[], stderr="", error=f"{error}\n{stderr}".strip())
    return Run(results=results, stderr=stderr, error=None)


def _environment() -> dict[str, str]:
    """As if pytest's virtual environment were active, which an IDE may not make it."""
    environment = dict(os.environ)
    scripts, folders = sysconfig.get_path("scripts"), os.get_exec_path()
    if sys.prefix != sys.base_prefix and scripts not in folders:
        environment["PATH"] = os.pathsep.join([scripts, *folders])
    return environment


def _results(status: int, stdout: str) -> list[Result] | None:
    """None unless the exit status and the report agree on a verdict.

    A run that could not be made may print a report too, with nothing red in it.
    """
    try:
        entries = json.loads(stdout)["results"]
    except ValueError:
        return None
    results = [
        Result(
            id=entry["id"],
            revision=entry["revision"],
            status=entry["status"],
            red=entry["red"],
            message=entry["message"],
            text=entry.get("text", ""),
            sdk=entry.get("origin", {}).get("sdk"),
        )
        for entry in entries
    ]
    return results if status == any(result["red"] for result in results) else None
