//! Telling the findings that come with an SDK from those in the author's own code.
//!
//! `sdks.json` holds what the smallest server on some releases of each SDK does: how it words its refusals, and which
//! findings it gets. The test in `generate.rs` writes that file. No status depends on it.
//!
//! A server is seldom on one of those releases, and may be on two SDKs at once, as FastMCP is built on the Python SDK.
//! So no single release is chosen. Each finding is looked up in all the releases that the server's wording is closest to.

#[cfg(test)]
mod generate;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::{CheckResult, Finding, Origin, Report};
use crate::protocol::Era;
use crate::run_log::{Entry, Plan, RuleViolation};

/// An SDK is named only if this many wordings are its own, and this share of those that no handler could have written.
const LEAST_MATCHES: usize = 5;
const LEAST_SHARE: f64 = 0.75;

/// An SDK, and the one that it is built on.
const BUILT_ON: [(&str, &str); 1] = [("fastmcp", "python-sdk")];

static PROFILES: LazyLock<Vec<Profile>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("sdks.json")).expect("a test checks this file")
});

/// For each request, how the server worded its answers.
type Wordings = BTreeMap<String, BTreeSet<String>>;

/// One server on one release of an SDK.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Profile {
    sdk: String,
    release: String,
    wordings: Wordings,
    /// Each finding by its [`signature`], with the setting or the release that cures it.
    /// A `*` stands where the server's own names did.
    findings: BTreeMap<String, Option<String>>,
}

pub(super) fn mark(plan: &Plan, entries: &[&Entry], report: &mut Report) {
    let is_the_servers =
        |result: &CheckResult| !result.check.is_users_case() && !result.findings.is_empty();
    if !report.results.iter().any(is_the_servers) {
        return;
    }
    let seen = wordings(entries);
    let recognised = recognise(&seen, &PROFILES);
    let mut dispatching = recognised.clone();
    dispatching.retain(|profile| profile.dispatches_tools(&seen));
    // With revisions named, the newest that the server speaks is not known.
    let newest = report
        .server
        .revisions
        .last()
        .filter(|_| !plan.names_revisions);
    let current = Era::Legacy.newest();
    for result in report.results.iter_mut().filter(|one| is_the_servers(one)) {
        let is_outdated = newest.is_some_and(|newest| *newest < current)
            && !result.check.revisions.contains(&current);
        let is_about_a_tool = result.check.id.starts_with("probe/");
        let profiles = if is_about_a_tool {
            &dispatching
        } else {
            &recognised
        };
        for index in 0..result.findings.len() {
            let mut origin = origin(&signature(result, &result.findings[index]), profiles);
            if is_outdated
                && let Some(Origin {
                    cure: cure @ None, ..
                }) = &mut origin
            {
                *cure = Some(format!(
                    "upgrade the SDK: its later releases speak {current}, which does not ask for this"
                ));
            }
            result.findings[index].origin = origin;
        }
    }
}

/// Whether any SDK is known to break this rule in this place.
pub(crate) fn may_come_with_an_sdk(found: &RuleViolation) -> bool {
    let subject = found.violation.subject.to_string();
    let mut known = PROFILES.iter().flat_map(|one| one.findings.keys());
    known.any(
        |signature| match *signature.splitn(4, " | ").collect::<Vec<_>>() {
            [id, _, place, _] => id == found.rule && WildMatch::new(place).matches(&subject),
            _ => false,
        },
    )
}

/// `profiles` has the closest first.
fn origin(signature: &str, profiles: &[&Profile]) -> Option<Origin> {
    let closest = profiles.first()?.sdk.as_str();
    let quotes_a_reply = !signature.ends_with(" | ");
    profiles.iter().find_map(|profile| {
        // With no reply in that SDK's words, nothing shows that the server uses an SDK that is only alike.
        let is_in_use = profile.sdk == closest || BUILT_ON.contains(&(closest, &profile.sdk));
        if !is_in_use && !quotes_a_reply {
            return None;
        }
        Some(Origin {
            cure: profile.cure_of(signature)?.clone(),
            sdk: profile.sdk.clone(),
        })
    })
}

fn wordings(entries: &[&Entry]) -> Wordings {
    let mut all = Wordings::new();
    for entry in entries {
        let (revision, observations) = match entry {
            Entry::Observed {
                revision,
                observations,
            } => (revision, observations),
            Entry::NotOpened(failed) => (&failed.revision, &failed.observations),
            _ => continue,
        };
        for (request, wording) in &observations.wordings {
            let request = format!("{} {request}", revision.era().name());
            all.entry(request).or_default().insert(wording.clone());
        }
    }
    all
}

/// For each SDK that fits, the profiles of the releases that fit best. The closest come first, and of two
/// that are equally close the earlier, since an SDK is listed before what is built on it.
fn recognise<'p>(seen: &Wordings, profiles: &'p [Profile]) -> Vec<&'p Profile> {
    let mut fitting: Vec<(Distance, &Profile)> = profiles
        .iter()
        .filter_map(|profile| Some((profile.distance(seen)?, profile)))
        .collect();
    fitting.sort_by_key(|(distance, _)| distance.in_all);
    let Some((_, first)) = fitting.first() else {
        return Vec::new();
    };
    // One SDK replaces the handlers of another, so their words say nothing about the release of that other.
    let measure = |(distance, profile): &(Distance, &Profile)| {
        if profile.sdk == first.sdk {
            distance.in_all
        } else {
            distance.outside_handlers
        }
    };

    let mut releases = HashSet::new();
    let mut closest = Vec::new();
    for fit @ (_, profile) in &fitting {
        let rivals = fitting.iter().filter(|(_, other)| other.sdk == profile.sdk);
        let is_closest = rivals.map(measure).min() == Some(measure(fit));
        if is_closest && releases.insert(profile.name()) {
            closest.extend(profiles.iter().filter(|one| one.name() == profile.name()));
        }
    }
    closest
}

/// How many answers a server words otherwise than a profile does.
struct Distance {
    in_all: usize,
    outside_handlers: usize,
}

impl Profile {
    fn name(&self) -> (&str, &str) {
        (&self.sdk, &self.release)
    }

    /// `None` if the server is not on this SDK.
    fn distance(&self, seen: &Wordings) -> Option<Distance> {
        let (mut same, mut different) = (Vec::new(), Vec::new());
        for (request, wordings) in seen {
            match self.wordings.get(request) {
                Some(known) if known.is_disjoint(wordings) => different.push(request),
                Some(_) => same.push(request),
                None => {}
            }
        }
        let by_sdk = |requests: &[&String]| {
            let by_sdk = requests.iter().filter(|one| !may_reach_a_handler(one));
            by_sdk.count()
        };
        let share = by_sdk(&same) as f64 / (by_sdk(&same) + by_sdk(&different)) as f64;
        (same.len() >= LEAST_MATCHES && share >= LEAST_SHARE).then(|| Distance {
            in_all: different.len(),
            outside_handlers: by_sdk(&different),
        })
    }

    /// Whether the server refuses a made-up tool in this SDK's words. If not, the author's own handler
    /// gets each call, and so is what validates the arguments.
    fn dispatches_tools(&self, seen: &Wordings) -> bool {
        let mut known = self.wordings.iter();
        known.any(|(request, wordings)| {
            let is_same = seen
                .get(request)
                .is_some_and(|it| !it.is_disjoint(wordings));
            is_same && request.contains(" tools/call ") && may_reach_a_handler(request)
        })
    }

    /// `None` if this server does not have the finding.
    fn cure_of(&self, signature: &str) -> Option<&Option<String>> {
        let check = signature.split_inclusive('|').next()?;
        self.findings
            .iter()
            .filter(|(known, _)| known.starts_with(check))
            .find(|(known, _)| WildMatch::new(known).matches(signature))
            .map(|(_, cure)| cure)
    }
}

/// A well-formed request for something made up. On an SDK's low-level API, the author words the refusal.
fn may_reach_a_handler(request: &str) -> bool {
    request.contains("\"mcp_conform") || request.contains("\"mcp-conform")
}

/// What makes two findings the same. It includes the reply, since an author's handler can break
/// the same rule as the SDK's default does, in a way of its own.
fn signature(result: &CheckResult, finding: &Finding) -> String {
    let violation = &finding.violation;
    let reply = violation
        .frames
        .last()
        .filter(|_| !result.check.racy)
        .and_then(|frame| frame.wording.as_deref());
    let (id, level) = (&result.check.id, violation.effective_level().name());
    format!(
        "{id} | {level} | {} | {}",
        violation.subject,
        reply.unwrap_or_default()
    )
}
