"""`conform` and `registerChecks` in the example repository."""

import json

import pytest
from support import TOOLS, Project

RUNNERS = ["npm test", "npm run test:node"]


def evaluate(project: Project, code: str, *, status: int) -> str:
    script = f'import {{ conform }} from "mcp-conform";\n{code}'
    (project.folder / "script.js").write_text(script)
    return project.run("node script.js", status=status)


@pytest.mark.parametrize("command", ["npm test -- --reporter=tap", RUNNERS[1]])
def test_the_example_passes(node_project: Project, command: str) -> None:
    output = node_project.run(command, status=0)
    assert "core/tools/list [2025-11-25]" in output
    assert "# SKIP" in output


@pytest.mark.parametrize("command", RUNNERS)
def test_a_finding_is_the_failure(node_project: Project, command: str) -> None:
    node_project.break_the_sum()
    assert "test/mcp/add.json:4" in node_project.run(command, status=1)


@pytest.mark.parametrize("command", RUNNERS)
def test_a_run_that_skipped_everything_fails(
    node_project: Project, command: str
) -> None:
    """The engine exits 2 here, after printing a report with nothing red in it."""
    node_project.configure({"cases": [], "expect-tool": [], "filter": ["core/http/*"]})
    assert "every selected check was skipped" in node_project.run(command, status=1)


def test_the_report_fits_its_types(node_project: Project) -> None:
    node_project.break_the_sum()
    options = {
        "cmd": ["node", "adder.js"],
        "cases": ["test/mcp"],
        "expectTools": ["subtract"],
        "args": ["--no-config", "--probe-tool=add"],
    }
    code = f"console.log(JSON.stringify(await conform({json.dumps(options)})));"
    report = evaluate(node_project, code, status=0)
    red = {one["id"] for one in json.loads(report)["results"] if one["red"]}
    assert red == {"add", "expect/tool"}

    # As a literal, so that a field which the types lack is an error too.
    typed = f'export const report: import("mcp-conform").Report = {report};'
    (node_project.folder / "report.ts").write_text(typed)
    modules = TOOLS / "lint-node/node_modules"
    node_project.run(
        f"{modules}/.bin/tsc --noEmit --strict --allowJs --checkJs --skipLibCheck"
        f" --module nodenext --types node --typeRoots {modules}/@types"
        " report.ts adder.js test/node.js test/vitest.test.js",
        status=0,
    )


def test_a_misspelt_option_is_refused(node_project: Project) -> None:
    output = evaluate(node_project, 'await conform({ expectTool: "x" });', status=1)
    assert "no option `expectTool`" in output


def test_an_aborted_run_rejects(node_project: Project) -> None:
    (node_project.folder / "script.js").write_text("""
        import { conform } from "mcp-conform";
        const controller = new AbortController();
        process.on("SIGINT", () => controller.abort());
        await conform({ signal: controller.signal }).catch((error) => {
          process.exitCode = error.name === "AbortError" ? 7 : 1;
        });
    """)
    assert node_project.interrupt("node script.js", whole_group=False) == 7
