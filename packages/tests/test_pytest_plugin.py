"""`pytest --mcp-conform` in the example repository."""

import json

import pytest
from support import Project

PYTEST = "python -m pytest --mcp-conform -v"
ADD = "mcp-conform.json::add[2025-11-25]"


def test_the_example_passes(python_project: Project) -> None:
    output = python_project.run(f"{PYTEST} -W error", status=0)
    assert f"{ADD} PASSED" in output
    assert "::core/tools/list[2025-11-25] PASSED" in output
    assert "SKIPPED (not applicable" in output


def test_the_environment_need_not_be_active(python_project: Project) -> None:
    python = python_project.path.pop(0) / "python"
    output = python_project.run(f"{python} -m pytest --mcp-conform", status=0)
    assert "WARN core/pagination/invalid-cursor comes with " in output


def test_it_does_nothing_unasked(python_project: Project) -> None:
    python_project.run("python -m pytest", status=pytest.ExitCode.NO_TESTS_COLLECTED)


def test_a_finding_is_the_failure_until_it_is_known(python_project: Project) -> None:
    python_project.break_the_sum()
    output = python_project.run(f"{PYTEST} {ADD}", status=1)
    assert "1 failed in" in output
    assert "tests/mcp/add.json:4" in output
    python_project.configure({"baseline": "known.json"})
    python_project.run("mcp-conform run --update-baseline", status=0)
    assert f"{ADD} XFAIL" in python_project.run(PYTEST, status=0)


def test_the_engine_says_what_is_red(python_project: Project) -> None:
    python_project.break_the_sum()
    case = python_project.folder / "tests/mcp/add.json"
    case.write_text(json.dumps(json.loads(case.read_text()) | {"level": "should"}))
    assert "WARN add" in python_project.run(PYTEST, status=0)
    strict = f"{PYTEST} --mcp-conform-arg=--fail-on=warn"
    assert f"{ADD} FAILED" in python_project.run(strict, status=1)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_run_that_skipped_everything_is_an_error(
    python_project: Project, workers: int
) -> None:
    """The engine exits 2 here, after printing a report with nothing red in it."""
    python_project.configure(
        {"cases": [], "expect-tool": [], "filter": ["core/http/*"]}
    )
    output = python_project.run(f"{PYTEST} -n {workers}", status=1 if workers else 2)
    assert "every selected check was skipped" in output


def test_workers_share_one_run(python_project: Project) -> None:
    # Every launch notes its parent, which is the engine.
    server = "echo $PPID >>engines; exec python adder.py"
    python_project.configure({"cmd": ["sh", "-c", server], "suite": ["none"]})
    assert f"PASSED {ADD}" in python_project.run(f"{PYTEST} -n 2", status=0)
    assert len(set((python_project.folder / "engines").read_text().split())) == 1


@pytest.mark.parametrize("whole_group", [True, False])
def test_ctrl_c_stops_the_server(python_project: Project, whole_group: bool) -> None:
    status = python_project.interrupt(PYTEST, whole_group=whole_group)
    assert status == pytest.ExitCode.INTERRUPTED
