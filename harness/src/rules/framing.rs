//! Judging how the server's bytes come apart into messages.

use super::wire::{
    MESSAGE_LIMITS, NO_FLOOD, ONE_MESSAGE_PER_LINE, STDOUT_ONLY_MESSAGES, UTF8, UTF8_IMPLIED,
    WHOLE_CHARACTERS,
};
use super::{Flaw, Framing, Notes, Violation, When, junk};
use crate::run_log::{self, Subject};
use crate::text;

/// This many notifications and requests on one connection are a flood.
const FLOOD: usize = 10_000;

pub(super) fn observe(event: Framing<'_>, notes: &mut Notes) {
    match event {
        Framing::Readable { is_terminated } => {
            let rules = [
                &STDOUT_ONLY_MESSAGES,
                &UTF8,
                &UTF8_IMPLIED,
                &WHOLE_CHARACTERS,
                &MESSAGE_LIMITS,
                &NO_FLOOD,
            ];
            rules.into_iter().for_each(|rule| notes.held(rule));
            notes.check(&ONE_MESSAGE_PER_LINE, is_terminated, || {
                Violation::new("no newline", "a message is not followed by a newline").hint("end each message with a newline: nothing else, such as a length in front, tells a client where it ends")
            });
        }
        Framing::Flawed {
            flaw,
            when,
            has_replied,
        } => judge_flaw(flaw, when, has_replied, notes),
        Framing::Overlong {
            length,
            limit,
            is_terminated: true,
        } => {
            let message = format!(
                "a message of {length} bytes is over the limit of {limit} (`--max-message`)"
            );
            notes.broke_fatally(&MESSAGE_LIMITS, Violation::new("size", message));
        }
        Framing::Overlong { length, .. } => {
            let message = format!("a line has not ended after {} MiB", length >> 20);
            let violation = Violation::new("endless line", message)
                .hint("look for a loop that writes to stdout without ever ending the line");
            notes.broke_fatally(&ONE_MESSAGE_PER_LINE, violation);
        }
        // The text itself was reported when it came.
        Framing::ReplyWasGarbled => notes.make_fatal(&STDOUT_ONLY_MESSAGES),
        Framing::ServerInitiated { count: FLOOD } => {
            let message = format!("it sent {FLOOD} messages or more that nobody asked for");
            notes.broke(&NO_FLOOD, Violation::new("flood", message));
        }
        Framing::ServerInitiated { .. } => {}
    }
}

fn judge_flaw(flaw: &Flaw, when: When<'_>, has_replied: bool, notes: &mut Notes) {
    match flaw {
        Flaw::Junk(junk) => {
            let when = match when {
                When::StartUp => "at start-up".to_owned(),
                When::Before(method) => format!("before the reply to {method}"),
                When::BetweenRequests => "between requests".to_owned(),
                When::Shutdown => "during shutdown".to_owned(),
            };
            let (what, hint) = junk::diagnose(junk).unzip();
            let message = match junk.trim() {
                "" => format!("stdout has an empty line, {when}"),
                junk => format!(
                    "stdout has {}, {when}: {}",
                    what.as_deref().unwrap_or("text that is no MCP message"),
                    text::clip(junk, 200)
                ),
            };
            // Two subjects, so that a baseline entry for a banner does not excuse a print in a handler.
            let mut subject = Subject::from("stdout");
            if !has_replied {
                subject = subject.in_phase(run_log::Phase::StartUp);
            }
            let violation =
                Violation::new(subject, message).hint(hint.unwrap_or(STDOUT_ONLY_MESSAGES.hint));
            notes.broke(&STDOUT_ONLY_MESSAGES, violation);
        }
        Flaw::NotUtf8 => {
            let message = "a message has bytes that are not UTF-8, shown here as �";
            for rule in [&UTF8, &UTF8_IMPLIED] {
                notes.broke(rule, Violation::new("encoding", message));
            }
        }
        Flaw::LoneSurrogate => {
            let message = "a string has an escape from \\ud800 to \\udfff without its other half";
            notes.broke(&WHOLE_CHARACTERS, Violation::new("encoding", message));
        }
        Flaw::SeveralOnALine => {
            let violation = Violation::new("joined", "several messages share one line");
            notes.broke(&ONE_MESSAGE_PER_LINE, violation);
        }
        Flaw::SpreadOverLines => {
            let violation = Violation::new("spread", "a message is spread over several lines");
            notes.broke(&ONE_MESSAGE_PER_LINE, violation);
        }
        Flaw::TooDeep { limit } => {
            let message = format!("a message is nested more than {limit} deep (`--max-depth`)");
            notes.broke_fatally(&MESSAGE_LIMITS, Violation::new("depth", message));
        }
        Flaw::TooDense { bytes } => {
            let message = format!(
                "a message would take {} MiB once parsed, which is over the limit (`--max-message`)",
                bytes >> 20
            );
            notes.broke_fatally(&MESSAGE_LIMITS, Violation::new("size", message));
        }
    }
}
