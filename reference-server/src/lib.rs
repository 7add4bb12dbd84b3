//! The palace, a small memory server that speaks MCP.
