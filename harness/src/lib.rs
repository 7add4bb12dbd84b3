//! Runs JSON cases against an MCP server and reports what it gets wrong on the wire.
#![allow(dead_code, unused_imports)]

mod json;
mod protocol;
mod rules;
mod text;
mod verdict;
