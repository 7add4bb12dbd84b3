//! Protocol revisions and the two eras they fall into.

use std::fmt;
use std::str::FromStr;

use crate::text;

/// A published revision of the Model Context Protocol. Later revisions compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Revision {
    /// 2024-11-05
    V2024_11_05,
    /// 2025-03-26
    V2025_03_26,
    /// 2025-06-18
    V2025_06_18,
    /// 2025-11-25, the last that opens with `initialize`
    V2025_11_25,
    /// 2026-07-28, the first that is stateless
    V2026_07_28,
}

/// How a conversation opens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Era {
    /// With an `initialize` handshake.
    Legacy,
    /// Not at all: each request carries its own `_meta`.
    Modern,
}

impl Revision {
    pub(crate) const ALL: [Self; 5] = [
        Self::V2024_11_05,
        Self::V2025_03_26,
        Self::V2025_06_18,
        Self::V2025_11_25,
        Self::V2026_07_28,
    ];

    /// The date that names this revision on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    pub(crate) fn era(self) -> Era {
        if self >= Self::V2026_07_28 {
            Era::Modern
        } else {
            Era::Legacy
        }
    }

    pub(crate) fn is_modern(self) -> bool {
        self.era() == Era::Modern
    }
}

#[doc(hidden)]
impl serde::Serialize for Revision {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[doc(hidden)]
impl<'de> serde::Deserialize<'de> for Revision {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

impl Era {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Legacy => "legacy",
            Self::Modern => "modern",
        }
    }

    pub(crate) const fn revisions(self) -> Revisions {
        match self {
            Self::Legacy => Revisions::between(Revision::V2024_11_05, Revision::V2025_11_25),
            Self::Modern => Revisions::since(Revision::V2026_07_28),
        }
    }

    pub(crate) fn newest(self) -> Revision {
        match self {
            Self::Legacy => Revision::V2025_11_25,
            Self::Modern => Revision::V2026_07_28,
        }
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl FromStr for Revision {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|revision| revision.as_str() == name)
            .ok_or_else(|| {
                let known = text::some_of(&Self::ALL.map(Self::as_str), Self::ALL.len());
                format!("`{name}` is not a known revision; use one of {known}")
            })
    }
}

/// A set of revisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Revisions(u8);

impl Revisions {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const ALL: Self = Self::since(Revision::V2024_11_05);

    pub(crate) const fn between(first: Revision, last: Revision) -> Self {
        Self((u8::MAX << first as u8) & (u8::MAX >> (7 - last as u8)))
    }

    pub(crate) const fn since(first: Revision) -> Self {
        Self::between(first, Revision::V2026_07_28)
    }

    pub(crate) const fn only(revision: Revision) -> Self {
        Self::between(revision, revision)
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn contains(self, revision: Revision) -> bool {
        self.0 & (1 << revision as u8) != 0
    }

    pub(crate) fn iter(self) -> impl DoubleEndedIterator<Item = Revision> {
        Revision::ALL
            .into_iter()
            .filter(move |revision| self.contains(*revision))
    }
}

impl FromStr for Revisions {
    type Err = String;

    /// Reads a revision, an era, or a range such as `2025-06-18..` or `..2025-03-26`.
    fn from_str(name: &str) -> Result<Self, String> {
        if let Some(era) = [Era::Legacy, Era::Modern]
            .into_iter()
            .find(|era| era.name() == name)
        {
            return Ok(era.revisions());
        }
        let Some((first, last)) = name.split_once("..") else {
            return name.parse().map(Self::only);
        };
        let bound = |bound: &str, open| {
            if bound.is_empty() {
                Ok(open)
            } else {
                bound.parse()
            }
        };
        let range = Self::between(
            bound(first, Revision::V2024_11_05)?,
            bound(last, Era::Modern.newest())?,
        );
        if range == Self::NONE {
            return Err(format!(
                "`{name}` holds no revision; put the older one first"
            ));
        }
        Ok(range)
    }
}

impl fmt::Display for Revisions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::ALL {
            return formatter.write_str("all");
        }
        let members: Vec<Revision> = self.iter().collect();
        match members[..] {
            [first, _, .., last] if *self == Self::between(first, last) => {
                write!(formatter, "{first} to {last}")
            }
            _ => {
                let names: Vec<&str> = members.iter().map(|revision| revision.as_str()).collect();
                formatter.write_str(&names.join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_include_both_ends() {
        let shown = |name: &str| name.parse::<Revisions>().map(|set| set.to_string());
        assert_eq!(shown("2025-06-18..").unwrap(), "2025-06-18 to 2026-07-28");
        assert_eq!(shown("..2025-03-26").unwrap(), "2024-11-05, 2025-03-26");
        assert_eq!(shown("modern").unwrap(), "2026-07-28");
        assert!(shown("2026-07-28..2025-03-26").is_err());
    }
}
