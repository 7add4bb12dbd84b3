//! Reports. Each is a function of a [`Report`](crate::verdict::Report), and
//! treats every string in it as untrusted text.

#[cfg(feature = "cli")]
pub(crate) mod github;
#[cfg(feature = "cli")]
pub(crate) mod json;
#[cfg(feature = "cli")]
pub(crate) mod junit;
pub(crate) mod terminal;

use crate::verdict::{CheckResult, Verdict};

/// A result in one line.
pub(crate) fn message(result: &CheckResult) -> String {
    match &result.verdict {
        Verdict::Pass => result.check.title.clone(),
        Verdict::Skip(skip) => skip.to_string(),
        Verdict::Found(findings) => {
            const SHOWN: usize = 5;
            let mut parts: Vec<String> = findings
                .iter()
                .take(SHOWN)
                .map(|finding| finding.message.clone())
                .collect();
            parts.extend(
                (findings.len() > SHOWN).then(|| format!("and {} more", findings.len() - SHOWN)),
            );
            parts.extend(result.check.racy.then(|| RACY.to_owned()));
            parts.join("; ")
        }
    }
}

const RACY: &str = "this depends on timing, so it may vary between runs";
