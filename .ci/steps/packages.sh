#!/usr/bin/env bash
# Builds the wheel and the npm tarballs, and uses them as authors do: outside the checkout, with no Rust on PATH.
# With MCP_CONFORM_BINARY set, that file is packed instead of a release build.
# Usage: packages.sh [--install-only | PYTEST_ARGUMENT...]
set -euo pipefail
cd "$(dirname "$0")/../.."
source fixtures/servers/tools.sh

provide package-tests python_packages packages/tests/requirements.txt
provide example-node node_packages fixtures/example-node/{package.json,package-lock.json}
provide package-tests-jest node_packages packages/tests/jest/{package.json,package-lock.json}
node_project lint-node .ci/lint
fixtures/servers/install.sh python-mcp-2.4.1
if [[ ${1:-} == --install-only ]]; then exit; fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
.github/scripts/packages.sh "$scratch/packages"
MCP_CONFORM_PACKAGES=$scratch/packages MCP_CONFORM_TOOLS=$TOOLS PYTHONDONTWRITEBYTECODE=1 \
  "$TOOLS/package-tests/bin/pytest" -p no:cacheprovider --basetemp "$scratch/tests" packages/tests "$@"
