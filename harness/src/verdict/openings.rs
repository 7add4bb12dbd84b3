//! The rules on start-up, which can be judged only when every revision has been tried.

use std::time::Duration;

use super::tally::Tally;
use crate::protocol::{Era, Revision};
use crate::rules::{Rule, http, lifetime, wire};
use crate::run_log::{Entry, FailedOpening, OpenFailure, Plan, Violation};
use crate::text;

const SLOW_START: Duration = Duration::from_secs(5);

pub(super) fn judge<'a>(plan: &Plan, entries: &[&'a Entry], results: &mut Tally<'a>) {
    let opened = results.opened();
    let mut failed: Vec<_> = entries
        .iter()
        .filter_map(|it| it.failed_opening())
        .collect();
    failed.sort_by_key(|one| one.revision);
    let openings = Openings {
        legacy: newest(&opened, Era::Legacy),
        modern: newest(&opened, Era::Modern),
        failed: failed.iter().map(|one| one.revision).collect(),
        are_named: plan.names_revisions,
    };
    openings.judge_opened(&opened, results);

    if opened.is_empty() && !openings.are_named {
        // One cause gets one finding, and a crash says more than a refusal of the other era does.
        let newest_first = failed.iter().copied().rev();
        let cause =
            newest_first.min_by_key(|one| (one.cause.is_refusal(), one.revision.is_modern()));
        failed = cause.into_iter().collect();
    }
    let mut has_reported_opens = false;
    for failure in failed {
        let (revision, observations) = (failure.revision, &failure.observations);
        if let OpenFailure::Unreadable { rule } = &failure.cause {
            results.observe(revision, observations, |_| true);
            results.block(revision, rule);
            continue;
        }
        // A server of the handshake era may refuse discovery, but only with a well-formed message.
        if revision.is_modern()
            && let Some(legacy) = openings.legacy
        {
            let is_framing = |id: &str| wire::RULES.iter().any(|rule| rule.id == id);
            results.observe(legacy, observations, is_framing);
        }
        let Some((at, rule)) = openings.rule_broken_by(failure) else {
            continue;
        };
        if !opened.contains(&at) {
            results.block(at, rule.id);
        }
        if rule.id != lifetime::OPENS.id || !has_reported_opens {
            results.broke(at, rule, failure.violation.clone());
        }
        has_reported_opens |= rule.id == lifetime::OPENS.id;
    }
}

fn newest(opened: &[Revision], era: Era) -> Option<Revision> {
    opened.iter().copied().rfind(|one| one.era() == era)
}

struct Openings {
    /// The newest revision that was opened in each era.
    legacy: Option<Revision>,
    modern: Option<Revision>,
    failed: Vec<Revision>,
    are_named: bool,
}

impl Openings {
    fn judge_opened(&self, opened: &[Revision], results: &mut Tally<'_>) {
        // The harness waits in vain for a missing newline, and that time is not the server's.
        let startup = results
            .totals
            .startup
            .filter(|_| !results.was_broken(&wire::ONE_MESSAGE_PER_LINE));
        let slow_start = startup.filter(|time| *time > SLOW_START);
        for revision in opened.iter().copied() {
            results.held(revision, &lifetime::OPENS);
            if startup.is_some() {
                results.held(revision, &lifetime::STARTS_QUICKLY);
            }
            if self.are_named {
                results.held(revision, &lifetime::SPEAKS_REVISION);
            }
            if let Some(time) = slow_start.map(text::duration) {
                let message = format!("the first answer came {time} after launch");
                let violation = Violation::new("start-up", message);
                results.broke(revision, &lifetime::STARTS_QUICKLY, violation);
            }
        }
        let tried_modern = self.modern.is_some() || self.failed.iter().any(|one| one.is_modern());
        if tried_modern && let Some(legacy) = self.legacy {
            results.held(legacy, &lifetime::SURVIVES_DISCOVER);
        }
        if let Some((_, modern)) = self.legacy.zip(self.modern) {
            results.held(modern, &lifetime::SERVES_LEGACY);
        }
    }

    /// The rule, and the revision under which it is reported. `None` if the server was free to decline.
    fn rule_broken_by(&self, failure: &FailedOpening) -> Option<(Revision, &'static Rule)> {
        use OpenFailure::{Countered, Exited, InternalError, Refused, Silent, Unsupported};
        let offered = failure.revision;
        Some(match (&failure.cause, self.legacy, self.modern) {
            (OpenFailure::SplitSession, ..) => (offered, &http::SESSION_KNOWN),
            (Exited | Silent | InternalError, Some(legacy), _)
                if offered.is_modern() && !self.are_named =>
            {
                (legacy, &lifetime::SURVIVES_DISCOVER)
            }
            (Countered { revision }, ..) if self.failed.contains(revision) => {
                (offered, &wire::ECHO_VERSION)
            }
            (Unsupported | Refused | InternalError | Countered { .. }, ..) if self.are_named => {
                (offered, &lifetime::SPEAKS_REVISION)
            }
            (Unsupported | Refused | InternalError, None, Some(modern)) => {
                (modern, &lifetime::SERVES_LEGACY)
            }
            (Unsupported | Refused | InternalError | Countered { .. }, legacy, modern)
                if legacy.or(modern).is_some() =>
            {
                return None;
            }
            _ => (offered, &lifetime::OPENS),
        })
    }
}
