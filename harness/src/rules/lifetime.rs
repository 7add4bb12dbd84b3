//! The rules on how a server starts, keeps going and stops.

use super::{Notes, ProcessEvent, Rule, Violation};
use crate::protocol::{Era, Level, TransportKind};
use crate::run_log::Skip;
use crate::text;

const STDERR_FLOOD: u64 = 1 << 20;

rules! {
    OPENS = Rule::own(
        Level::Must,
        "server/opens",
        "The server starts and answers its opening request",
        "read its stderr, and run the same command by hand in the same folder and environment",
    );
    SPEAKS_REVISION = Rule::own(
        Level::Must,
        "server/speaks-revision",
        "The server speaks each revision named with --revision",
        "upgrade its SDK, or test a revision that it speaks",
    );
    ANSWERS = Rule::specified(
        "jsonrpc/answer-every-request",
        "Every request gets a result or an error",
        "catch what a handler throws and answer with an error; if it is only slow, raise `--timeout`",
    );
    LISTS_TOOLS = Rule::own(
        Level::Must,
        "server/lists-tools",
        "A server that declares tools lists them",
        "register a handler for tools/list, or stop declaring the `tools` capability",
    );
    SAME_LISTS = Rule::own(
        Level::Should,
        "server/same-lists",
        "Every launch of the same command lists the same tools",
        "a host launches the server many times: look for state that an earlier launch left behind, and register everything before the first reply",
    ).racy();
    LISTS_FEATURES = Rule::own(
        Level::Must,
        "server/lists-features",
        "A server that declares prompts or resources lists them for probing",
        "register a handler for the list, or stop declaring its capability",
    );
    OFFERS_SOMETHING = Rule::own(
        Level::Should,
        "server/offers-something",
        "The server offers a tool, a prompt or a resource",
        "many servers leave their tools out when a key or a setting is missing: read its stderr, and pass what it needs with `--env`",
    );
    SURVIVES_DISCOVER = Rule::own(
        Level::Advice,
        "server/answers-discover",
        "A server of the handshake era refuses server/discover with an error",
        "newer clients send it before `initialize`: answer -32601 and keep running. If it is only slow, raise `--timeout`",
    ).in_revisions(Era::Legacy.revisions());
    SERVES_LEGACY = Rule::own(
        Level::Advice,
        "server/accepts-initialize",
        "A stateless server also accepts initialize",
        "hosts that predate 2026-07-28 cannot connect; serve both eras until your users have moved",
    ).in_revisions(Era::Modern.revisions());
    RUNS_TWICE = Rule::own(
        Level::Advice,
        "process/runs-twice",
        "A second copy starts while the first is running",
        "a lock or a fixed port breaks a second window of the host; take it only when needed, or pass `--jobs 1`",
    ).on_transport(TransportKind::Stdio).racy();
    STARTS_QUICKLY = Rule::own(
        Level::Advice,
        "process/starts-quickly",
        "The first answer comes within 5 s of launch",
        "some hosts give up after 10 s, and slower machines exist: load models and download after the opening",
    ).on_transport(TransportKind::Stdio).racy();
    STOPS_ON_TERM = Rule::own(
        Level::Advice,
        "process/stops-on-term",
        "The process ends when it is sent TERM",
        "exit from the signal handler. As PID 1 of a container a process ignores TERM unless it has a handler: add one, or run with `--init`",
    ).on_transport(TransportKind::Stdio);
    KEEPS_STDIN = Rule::own(
        Level::Advice,
        "process/keeps-stdin",
        "A process that the server starts does not share its stdin",
        "a child that reads it takes requests or hangs: start it with stdin closed, as with `stdin=subprocess.DEVNULL`",
    ).on_transport(TransportKind::Stdio).racy();
    NO_ORPHANS = Rule::own(
        Level::Advice,
        "process/no-orphans",
        "The server's children end with it",
        "stop and reap child processes before exiting, or they pile up with every session",
    ).on_transport(TransportKind::Stdio);
    STDERR_VOLUME = Rule::own(
        Level::Advice,
        "process/stderr-volume",
        "A short session writes under 1 MiB to stderr",
        "a host that does not read stderr hangs once the pipe is full, at 64 KiB on Linux: log less by default",
    ).on_transport(TransportKind::Stdio).racy();
}

pub(super) fn observe(event: ProcessEvent<'_>, notes: &mut Notes) {
    match event {
        ProcessEvent::StdinSharers(names) => {
            notes.check(&KEEPS_STDIN, names.is_empty(), || {
                let names = text::some_of(names, 5);
                let message = format!("started with the server's own stdin: {names}");
                Violation::new("stdin", message)
            });
        }
        ProcessEvent::RunsOnWindows => {
            let skip = |why: &str| Skip::NotApplicable(why.to_owned());
            notes.could_not_check(&STOPS_ON_TERM, skip("Windows has no TERM"));
            let why = "Windows does not show what another process has as its stdin";
            notes.could_not_check(&KEEPS_STDIN, skip(why));
        }
        ProcessEvent::HidesDescendants => {
            let skip = |why: &str| Skip::NotApplicable(why.to_owned());
            let why = "this system does not show what another process has as its stdin";
            notes.could_not_check(&KEEPS_STDIN, skip(why));
            let why = "this system does not show a child that has left the process group";
            notes.could_not_check(&NO_ORPHANS, skip(why));
        }
        ProcessEvent::EndedOnTerm => notes.held(&STOPS_ON_TERM),
        ProcessEvent::OutlivedTerm(waited) => {
            let waited = text::duration(waited);
            let message = format!("it was still running {waited} after TERM, and had to be killed");
            notes.broke(&STOPS_ON_TERM, Violation::new("TERM", message));
        }
        ProcessEvent::Exited {
            stderr_bytes,
            survivors,
        } => {
            notes.check(&STDERR_VOLUME, stderr_bytes <= STDERR_FLOOD, || {
                let message = format!("one session wrote {} MiB to stderr", stderr_bytes >> 20);
                Violation::new("stderr", message)
            });
            let Some(survivors) = survivors else {
                return;
            };
            notes.check(&NO_ORPHANS, survivors.is_empty(), || {
                let names = text::some_of(survivors, 5);
                let message = format!("still running after the server exited: {names}");
                Violation::new("children", message)
            });
        }
    }
}
