//! The `mcp-conform` command.

fn main() -> std::process::ExitCode {
    mcp_conform::cli::main()
}
