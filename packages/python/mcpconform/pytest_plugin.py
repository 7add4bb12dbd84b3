"""`pytest --mcp-conform` shows each check as a test, from one run of the engine."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from . import _engine

CONFIGURATION = "mcp-conform.json"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("mcp-conform")
    group.addoption(
        "--mcp-conform",
        action="store_true",
        help=f"Also test the MCP server that {CONFIGURATION} names",
    )
    group.addoption(
        "--mcp-conform-arg",
        action="append",
        default=[],
        metavar="ARG",
        help="One more argument of `mcp-conform run`, as in "
        "--mcp-conform-arg=--fail-on=warn; repeatable",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "mcp_conform: a check of mcp-conform")
    if config.getoption("mcp_conform"):
        config.pluginmanager.register(Plugin(config))
    elif config.getoption("mcp_conform_arg"):
        raise pytest.UsageError("--mcp-conform-arg does nothing without --mcp-conform")


class Plugin:
    """Registered only under `--mcp-conform`."""

    def __init__(self, config: pytest.Config) -> None:
        here = config.invocation_params.dir
        folder = here if (here / CONFIGURATION).exists() else config.rootpath
        self.file = folder / CONFIGURATION
        self.arguments: list[str] = config.getoption("mcp_conform_arg")
        self.finished: _engine.Run | None = getattr(config, "workerinput", {}).get(
            "mcp_conform"
        )

    def run(self) -> _engine.Run:
        if self.finished is None:
            self.finished = _engine.run(self.file.parent, self.arguments)
        return self.finished

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:  # noqa: ANN401 (xdist is optional)
        """pytest-xdist's workers share one run. Their own could disturb each other."""
        node.workerinput["mcp_conform"] = self.run()

    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Checks | None:
        """Serves `pytest mcp-conform.json::NAME`."""
        if file_path == self.file and parent.session.isinitpath(file_path):
            return Checks.from_parent(parent, path=file_path, plugin=self)
        return None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, Any, None]:
        """Adds the checks otherwise, since `testpaths` seldom covers the file."""
        report = (yield).get_result()
        if collector is collector.session and not collector.isinitpath(self.file):
            checks = Checks.from_parent(collector, path=self.file, plugin=self)
            report.result.append(checks)

    def pytest_terminal_summary(
        self, terminalreporter: pytest.TerminalReporter
    ) -> None:
        """Not through `warnings`, which `-W error` would turn into failures."""
        if self.finished is None:
            return
        lesser = [
            result
            for result in self.finished["results"]
            if result["status"] in ("warn", "advice") and not result["red"]
        ]
        is_verbose = terminalreporter.verbosity > 0
        texts = [one["text"] for one in lesser if is_verbose or not one["sdk"]]
        folded = [
            f"{one['status'].upper()} {one['id']} comes with {one['sdk']}"
            for one in lesser
            if one["sdk"] and not is_verbose
        ]
        parts = [*texts, "\n".join(dict.fromkeys(folded)), self.finished["stderr"]]
        notes = "\n\n".join(filter(None, parts)).strip()
        if notes:
            terminalreporter.section("mcp-conform: findings that fail no test")
            terminalreporter.line(notes)


class Checks(pytest.File):
    """Only a run shows which revisions the server speaks, so collecting makes it."""

    def __init__(self, *, plugin: Plugin, **options: Any) -> None:  # noqa: ANN401
        super().__init__(**options)
        self.plugin = plugin

    def collect(self) -> Iterator[Check]:
        run = self.plugin.run()
        if run["error"] is not None:
            raise self.CollectError(run["error"])
        for result in run["results"]:
            name = f"{result['id']}[{result['revision']}]"
            yield Check.from_parent(self, name=name, result=result)


class Check(pytest.Item):
    """One check in one revision."""

    def __init__(self, *, result: _engine.Result, **options: Any) -> None:  # noqa: ANN401
        super().__init__(**options)
        self.result = result
        self.add_marker("mcp_conform")
        if result["status"] == "skip" and not result["red"]:
            self.add_marker(pytest.mark.skip(reason=result["message"]))

    def runtest(self) -> None:
        if self.result["red"]:
            pytest.fail(self.result["text"], pytrace=False)
        if self.result["status"] == "known":
            pytest.xfail(f"in the baseline: {self.result['message']}")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
