//! The `palace-server` command.

use std::{env, process::ExitCode};

fn main() -> ExitCode {
    let mut args = env::args_os();
    let invoked_as = args.next();
    let program = env::current_exe().ok().map(Into::into).or(invoked_as);
    palace_server::main(args, program.into_iter().collect())
}
