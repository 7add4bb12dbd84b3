//! Holding what the server offers against the user's demands, once every revision has been tried.

use super::log::Log;
use super::negotiate::RevisionAttempt;
use crate::protocol::{Era, ServerInfo};
use crate::run_log::OpenFailure;
use crate::settings::{Mode, RevisionChoice, Settings};
use crate::steps::Context;

pub(super) fn judge(context: &Context<'_>, log: &Log, server_infos: &[ServerInfo]) {
    let (settings, launched) = (context.settings, context.launcher.describe());
    let gates = &settings.gates;
    let searched = searched_eras(settings, log, server_infos);
    for server_info in server_infos {
        log.judged(server_info.revision, |notes| {
            gates.judge(server_info, server_infos, &launched, notes);
            gates.judge_eras(server_infos, &searched, notes);
        });
    }
    let is_smoke = settings.mode == Mode::Smoke;
    log.remarks(gates.remarks(server_infos, settings.limits.schemas, is_smoke));
}

/// The eras in which the server's newest revision is known: it has opened it, or it speaks none.
/// An era whose opening failed does not count as lost, since that failure is a finding already.
fn searched_eras(settings: &Settings, log: &Log, server_infos: &[ServerInfo]) -> Vec<Era> {
    if matches!(settings.revisions, RevisionChoice::Named(_)) {
        return Vec::new();
    }
    let mut attempts = RevisionAttempt::all(settings);
    if settings.mode.is_one_launch() {
        attempts.truncate(1);
    }
    attempts.retain(|attempt| {
        let is_fault = |cause: &OpenFailure| match cause {
            OpenFailure::Exited | OpenFailure::Silent => !attempt.may_be_ignored,
            OpenFailure::Unusable | OpenFailure::Unreadable { .. } => true,
            _ => false,
        };
        let revision = attempt.revision;
        server_infos.iter().any(|one| one.revision == revision)
            || !log.has_failed_opening(|one| one.revision == revision && is_fault(&one.cause))
    });
    attempts.iter().map(|one| one.revision.era()).collect()
}
