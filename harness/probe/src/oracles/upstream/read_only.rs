//! A tool that declares `readOnlyHint` sends no request that writes. A POST may be a search, so it does not count.

use super::*;

pub(super) fn check(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    ensure(outcome.operation().declares("readOnlyHint"))?;
    let mut requests = outcome.upstream.iter();
    let write = requests.find(|it| ["PUT", "PATCH", "DELETE"].contains(&it.method.as_str()));
    let request = scene.found(READ_ONLY, write)?;
    let what = format!("declares readOnlyHint, but sent {}", request.describe());
    let none = Expect::Requests(request.method.clone(), "*".to_owned(), json!([]));
    // It could be what an earlier call has left running, which a replay tells.
    let finding = Finding::new(READ_ONLY, outcome, what).proved_by(Proof::Inference);
    Some(finding.expecting(outcome, none))
}
