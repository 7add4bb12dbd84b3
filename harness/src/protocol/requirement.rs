//! The specification's requirements: how binding each is, where it applies and where it is written.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Revision, Revisions};

/// How binding a check is. More binding compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Level {
    Advice,
    Should,
    Must,
}

impl Level {
    pub(crate) const ALL: [Self; 3] = [Self::Must, Self::Should, Self::Advice];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Must => "must",
            Self::Should => "should",
            Self::Advice => "advice",
        }
    }
}

/// What carries the messages. A container speaks stdio.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransportKind {
    Stdio,
    /// Streamable HTTP.
    Http,
    /// HTTP+SSE, the deprecated transport of 2024-11-05.
    Sse,
}

impl TransportKind {
    pub(crate) const ALL: [Self; 3] = [Self::Stdio, Self::Http, Self::Sse];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Stdio => "stdio",
            Self::Http => "http",
            Self::Sse => "sse",
        }
    }

    /// A list of this one alone.
    pub(crate) const fn only(self) -> &'static [Self] {
        match self {
            Self::Stdio => &[Self::Stdio],
            Self::Http => &[Self::Http],
            Self::Sse => &[Self::Sse],
        }
    }

    /// Whether each session has a process of its own, which a case can configure, signal and restart.
    pub(crate) fn has_own_process(self) -> bool {
        match self {
            Self::Stdio => true,
            Self::Http | Self::Sse => false,
        }
    }

    /// Whether messages arrive in the order in which they were sent, in both directions.
    pub(crate) fn keeps_order(self) -> bool {
        match self {
            Self::Stdio => true,
            Self::Http | Self::Sse => false,
        }
    }
}

/// One row of `requirements.tsv` or `extensions.tsv`.
#[derive(Debug)]
pub(crate) struct Requirement {
    pub id: &'static str,
    pub level: Level,
    pub revisions: Revisions,
    /// `None` when it holds on every transport.
    pub transport: Option<TransportKind>,
    /// `passive`, `generic`, `fixture` or `no`: what it takes to see a violation.
    pub observable: &'static str,
    sections: &'static str,
}

/// The names by which a section can point outside the specification of its revision.
const OTHER_DOCUMENTS: [(&str, &str); 4] = [
    ("jsonrpc", "https://www.jsonrpc.org/specification"),
    (
        "ext-tasks",
        "https://github.com/modelcontextprotocol/ext-tasks/blob/main/specification/draft/tasks.md",
    ),
    (
        "ext-apps",
        "https://github.com/modelcontextprotocol/ext-apps/blob/main/specification/2026-01-26/apps.mdx",
    ),
    (
        "ext-skills",
        "https://github.com/modelcontextprotocol/modelcontextprotocol/pull/2640",
    ),
];

static TABLE: LazyLock<Vec<Requirement>> = LazyLock::new(|| {
    [
        include_str!("requirements.tsv"),
        include_str!("extensions.tsv"),
    ]
    .into_iter()
    .flat_map(str::lines)
    .filter(|line| !line.starts_with('#'))
    .map(|line| Requirement::parse(line).expect("requirements.tsv is checked by a test"))
    .collect()
});

static BY_ID: LazyLock<HashMap<&str, &Requirement>> =
    LazyLock::new(|| TABLE.iter().map(|row| (row.id, row)).collect());

impl Requirement {
    pub(crate) fn all() -> &'static [Self] {
        &TABLE
    }

    pub(crate) fn find(id: &str) -> Option<&'static Self> {
        BY_ID.get(id).copied()
    }

    /// Authorization is specified for every transport that is based on HTTP.
    pub(crate) fn transports(&self) -> &'static [TransportKind] {
        if self.id.starts_with("auth/") {
            return &[TransportKind::Http, TransportKind::Sse];
        }
        self.transport
            .map_or(&TransportKind::ALL, TransportKind::only)
    }

    /// Where `revision`, or else the newest revision that has this requirement, states it.
    pub(crate) fn link(&self, revision: Revision) -> String {
        let revisions: Vec<Revision> = self.revisions.iter().collect();
        let sections: Vec<&str> = self.sections.split(' ').collect();
        let index = revisions
            .iter()
            .position(|known| *known == revision)
            .unwrap_or(revisions.len() - 1);
        let section = sections[index.min(sections.len() - 1)];
        let elsewhere =
            |(name, url): &(&str, &str)| Some(format!("{url}{}", section.strip_prefix(name)?));
        match OTHER_DOCUMENTS.iter().find_map(elsewhere) {
            Some(link) => link,
            None => format!(
                "https://modelcontextprotocol.io/specification/{}/{section}",
                revisions[index]
            ),
        }
    }

    fn parse(line: &'static str) -> Option<Self> {
        let mut fields = line.split('\t');
        let (id, level, revisions, transport) = (
            fields.next()?,
            fields.next()?,
            fields.next()?,
            fields.next()?,
        );
        Some(Self {
            id,
            level: Level::ALL.into_iter().find(|known| known.name() == level)?,
            revisions: revisions
                .split(' ')
                .try_fold(Revisions::NONE, |set, name| {
                    Some(set.union(name.parse().ok()?))
                })?,
            transport: TransportKind::ALL
                .into_iter()
                .find(|known| known.name() == transport),
            observable: fields.next()?,
            sections: fields.next()?,
        })
    }
}

/// It is stored as its id.
impl Serialize for Requirement {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.id)
    }
}

impl<'de> Deserialize<'de> for &'static Requirement {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let id = String::deserialize(deserializer)?;
        Requirement::find(&id).ok_or_else(|| {
            D::Error::custom(format!("only a later release knows the requirement `{id}`"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_parses_under_its_own_id() {
        assert_eq!(BY_ID.len(), Requirement::all().len());
    }

    #[test]
    fn a_link_follows_the_section_across_revisions() {
        let row = Requirement::find("jsonrpc/result-xor-error").unwrap();
        assert_eq!(
            row.link(Revision::V2025_03_26),
            "https://modelcontextprotocol.io/specification/2025-03-26/basic#responses"
        );
        assert_eq!(
            row.link(Revision::V2026_07_28),
            "https://www.jsonrpc.org/specification#response_object"
        );
    }
}
