//! The workflow that `init --workflow` writes.

pub(super) const PATH: &str = ".github/workflows/mcp-conform.yml";

/// `setup` holds the commands that make the server ready in a fresh checkout.
pub(super) fn text(setup: &[String]) -> String {
    let setup = match setup {
        [] => "      # Add the steps that build or install your server here.\n".to_owned(),
        commands => commands
            .iter()
            .map(|command| format!("      - run: {command}\n"))
            .collect(),
    };
    format!(
        "\
name: MCP conformance

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  conform:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
{setup}      - run: pipx install mcpconform=={version}
      - run: mcp-conform run --html mcp-conform.html --save-run mcp-conform-run.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: mcp-conform
          path: |
            mcp-conform.html
            mcp-conform-run.json
",
        version = env!("CARGO_PKG_VERSION")
    )
}
