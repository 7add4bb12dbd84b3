//! A request that keeps failing is given up.

use super::*;
use crate::upstream::{ENDLESS_TRIES, Upstream};

pub(super) fn check(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let fault = scene
        .entry
        .step
        .fault()
        .filter(|it| !matches!(it, Fault::Hang(_)))?;
    let failed = || outcome.upstream.iter().filter(|it| it.has_failed);
    let tries = |one: &Upstream| {
        failed()
            .filter(|it| it.url == one.url && it.method == one.method)
            .count()
    };
    let has_ended = outcome.reply.answer != Answer::Silent;
    let limit = if has_ended { ENDLESS_TRIES } else { MANY_TRIES };
    let request = scene.found(RETRIES_BOUNDED, failed().find(|it| tries(it) >= limit))?;
    let (sent, fault) = (request.describe(), fault.describe());
    let what = format!("sent {sent} {limit} times without giving up, while each got {fault}");
    let few = json!({"$$length": {"$$lte": MANY_TRIES - 1}});
    let bounded = Expect::Requests(request.method.clone(), request.pattern(), few);
    Some(Finding::new(RETRIES_BOUNDED, outcome, what).expecting(outcome, bounded))
}
