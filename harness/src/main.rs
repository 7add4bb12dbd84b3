//! The `mcp-conform` command.

fn main() {}
