//! Who a hub is, and whether it is the one that was asked for.

use std::{cmp::Ordering, fmt};

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{settings::Settings, store::BackendKind};

/// What `/healthz` says: the settings in effect, wherever each came from.
#[derive(Clone, Deserialize, Serialize)]
pub struct Identity {
    pub name: String,
    pub version: Version,
    pub pid: u32,
    pub url: String,
    pub palace: String,
    pub backend: BackendKind,
    pub collection: String,
    pub read_only: bool,
    pub proxies: usize,
    pub mining: usize,
    pub stopping: bool,
}

impl Identity {
    /// Refuses a hub that differs from anything that `settings` states.
    pub fn check(&self, settings: &Settings) -> Result<(), HubError> {
        compare("backend", &self.backend, settings.backend.as_ref())?;
        compare("collection", &self.collection, settings.collection.as_ref())?;
        compare("read_only", &self.read_only, settings.read_only.as_ref())
    }

    /// `settings`, with the hub's value wherever it has none.
    pub fn complete(&self, settings: &Settings) -> Settings {
        let mut settings = settings.clone();
        settings.backend.get_or_insert(self.backend);
        settings
            .collection
            .get_or_insert_with(|| self.collection.clone());
        settings.read_only.get_or_insert(self.read_only);
        settings
    }
}

pub fn compare<T: PartialEq + Serialize>(
    field: &'static str,
    hub: &T,
    requested: Option<&T>,
) -> Result<(), HubError> {
    match requested {
        Some(requested) if requested != hub => Err(HubError::Mismatch {
            field,
            hub: json!(hub),
            requested: json!(requested),
        }),
        _ => Ok(()),
    }
}

/// How a hub's version stands to this program's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Same,
    /// The hub is to be replaced.
    HubOlder,
    HubNewer,
}

/// The one comparison behind the election, `serve` and `status`, so that they cannot disagree.
pub fn verdict(hub: &Version, ours: &Version) -> Verdict {
    match hub.cmp_precedence(ours) {
        Ordering::Less => Verdict::HubOlder,
        Ordering::Equal => Verdict::Same,
        Ordering::Greater => Verdict::HubNewer,
    }
}

/// Why a hub cannot be used.
#[derive(Debug)]
pub enum HubError {
    Mismatch {
        field: &'static str,
        hub: Value,
        requested: Value,
    },
    Unavailable(String),
}

impl fmt::Display for HubError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Mismatch {
                field,
                hub,
                requested,
            } => {
                let fix = if *field == "palace" {
                    "delete this palace's hub.json"
                } else {
                    "leave the setting out, or stop the hub"
                };
                // Not as JSON, which would double each backslash of a Windows path.
                let [hub, requested] = [hub, requested].map(|value| match value {
                    Value::String(text) => format!("\"{text}\""),
                    other => other.to_string(),
                });
                write!(
                    formatter,
                    "Hub identity mismatch: the hub's {field} is {hub}, but {requested} was requested; {fix}"
                )
            }
            Self::Unavailable(reason) => formatter.write_str(reason),
        }
    }
}

impl From<String> for HubError {
    fn from(reason: String) -> Self {
        Self::Unavailable(reason)
    }
}

impl From<HubError> for String {
    fn from(error: HubError) -> Self {
        error.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_by_precedence() {
        for (hub, ours, expected) in [
            ("3.9.0", "3.10.0", Verdict::HubOlder),
            ("3.4.0-rc.1", "3.4.0", Verdict::HubOlder),
            ("3.4.0+a", "3.4.0+b", Verdict::Same),
            ("3.5.0-rc.1", "3.4.0", Verdict::HubNewer),
        ] {
            assert_eq!(
                verdict(&hub.parse().unwrap(), &ours.parse().unwrap()),
                expected,
                "{hub} and {ours}"
            );
        }
    }
}
