//! Runs JSON cases against an MCP server and reports what it gets wrong on the wire.
