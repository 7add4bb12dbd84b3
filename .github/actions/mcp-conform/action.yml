name: mcp-conform
description: Check that an MCP server really works on the wire. Needs Rust 1.95 or later on the runner.

inputs:
  command:
    description: "`run` for the suites, or `smoke` for one launch"
    default: run
  cmd:
    description: The command line that starts a stdio server. With no target, mcp-conform.json names it
  docker:
    description: An image to test
  url:
    description: A Streamable HTTP endpoint to test
  args:
    description: More arguments, one a line and without shell quoting, such as `--min-tools=8`
  working-directory:
    description: Where to run
    default: .

runs:
  using: composite
  steps:
    # Built from the action's own folder, so that the caller's toolchain file and cargo settings do not apply.
    - name: Build mcp-conform
      shell: bash
      working-directory: ${{ github.action_path }}
      run: cargo install --locked --path ../../.. --root "$RUNNER_TEMP/mcp-conform"
    - name: Run mcp-conform
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_CMD: ${{ inputs.cmd }}
        INPUT_DOCKER: ${{ inputs.docker }}
        INPUT_URL: ${{ inputs.url }}
        INPUT_ARGS: ${{ inputs.args }}
      run: bash "$GITHUB_ACTION_PATH/run.sh" "$RUNNER_TEMP/mcp-conform/bin/mcp-conform"
