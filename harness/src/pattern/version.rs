//! Versions as servers really spell them, ordered by precedence.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use semver::Prerelease;

/// A version in SemVer, PEP 440 or calendar style. Build metadata has no bearing on order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    /// Without trailing zeros, so that `1.2` equals `1.2.0`.
    release: Vec<u64>,
    stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Before(Prerelease),
    Release,
    After(Prerelease),
}

impl Version {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::parse_counting(text).map(|(version, _)| version)
    }

    /// The release number at `index`: 0 is the major one.
    pub(crate) fn part(&self, index: usize) -> u64 {
        self.release.get(index).copied().unwrap_or(0)
    }

    /// Also gives how many release numbers were written.
    fn parse_counting(text: &str) -> Option<(Self, usize)> {
        let text = text.trim().to_ascii_lowercase();
        let text = text.strip_prefix('v').unwrap_or(&text).split('+').next()?;
        if is_commit_hash(text.split(['-', '_']).next()?) {
            return None;
        }
        let end = text
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len());
        let (numbers, suffix) = text.split_at(end);
        let numbers = if suffix.is_empty() {
            numbers
        } else {
            numbers.strip_suffix('.').unwrap_or(numbers)
        };
        let mut release: Vec<u64> = numbers
            .split('.')
            .map(|part| part.parse().ok())
            .collect::<Option<_>>()?;
        let written = release.len();
        while release.last() == Some(&0) {
            release.pop();
        }
        Some((
            Self {
                release,
                stage: Stage::parse(suffix)?,
            },
            written,
        ))
    }

    pub(crate) fn is_prerelease(&self) -> bool {
        matches!(self.stage, Stage::Before(_))
    }

    pub(crate) fn starts_like(&self, other: &Self, parts: usize) -> bool {
        (0..parts).all(|index| self.part(index) == other.part(index))
    }
}

/// `5a91c0d` would otherwise read as an alpha of version 5.
fn is_commit_hash(word: &str) -> bool {
    word.len() >= 7
        && word.bytes().all(|byte| byte.is_ascii_hexdigit())
        && word.bytes().any(|byte| byte.is_ascii_alphabetic())
}

impl Stage {
    fn parse(suffix: &str) -> Option<Self> {
        if suffix.is_empty() {
            return Some(Self::Release);
        }
        // `rc10` becomes `rc.10`, so that it follows `rc9`.
        let words: Vec<&str> = suffix
            .split(['.', '-', '_'])
            .flat_map(|word| {
                word.as_bytes()
                    .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
            })
            .map(|word| match std::str::from_utf8(word).unwrap_or("?") {
                "dev" => "0dev",
                "a" => "alpha",
                "b" => "beta",
                "c" => "rc",
                word if word.bytes().all(|byte| byte == b'0') => "0",
                word => word.trim_start_matches('0'),
            })
            .collect();
        let identifiers = Prerelease::new(&words.join(".")).ok()?;
        Some(if *words.first()? == "post" {
            Self::After(identifiers)
        } else {
            Self::Before(identifiers)
        })
    }
}

/// A condition on a version, such as `>=3.4, <4`. A bare version means exactly that version.
#[derive(Clone, Debug)]
pub(crate) struct VersionRequirement {
    text: String,
    /// Alternatives, each of which holds when all its bounds do.
    any_of: Vec<Vec<Bound>>,
}

#[derive(Clone, Debug)]
enum Bound {
    Ordered(&'static [Ordering], Version),
    /// Shares this many leading numbers with the version.
    Prefix(Version, usize),
    /// Something like a commit hash, or a build's metadata, which has no order.
    Spelled(String),
}

impl VersionRequirement {
    pub(crate) fn matches(&self, text: &str) -> bool {
        let version = Version::parse(text);
        let holds = |bound: &Bound| match (bound, &version) {
            (Bound::Spelled(spelling), _) => {
                spelling.trim_start_matches('v') == text.trim().trim_start_matches('v')
            }
            (Bound::Ordered(orders, bound), Some(version)) => orders.contains(&version.cmp(bound)),
            (Bound::Prefix(bound, parts), Some(version)) => version.starts_like(bound, *parts),
            (_, None) => false,
        };
        self.any_of.iter().any(|bounds| bounds.iter().all(holds))
    }
}

impl FromStr for VersionRequirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let any_of = text.split("||").map(parse_bounds).collect::<Option<_>>().ok_or_else(|| {
            format!("`{text}` is not a version requirement; write one such as `3.4.0`, `>=3.4.0`, `^3.4` or `>=3.4, <4`")
        })?;
        Ok(Self {
            text: text.to_owned(),
            any_of,
        })
    }
}

impl fmt::Display for VersionRequirement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

fn parse_bounds(mut rest: &str) -> Option<Vec<Bound>> {
    let is_gap = |c: char| c == ',' || c.is_whitespace();
    let mut bounds = Vec::new();
    loop {
        rest = rest.trim_start_matches(is_gap);
        if rest.is_empty() {
            return (!bounds.is_empty()).then_some(bounds);
        }
        let (operator, tail) = rest.split_at(rest.find(|c| !"<>=!^~".contains(c))?);
        let tail = tail.trim_start();
        let (word, tail) = tail.split_at(tail.find(is_gap).unwrap_or(tail.len()));
        bounds.extend(parse_bound(operator, word)?);
        rest = tail;
    }
}

fn parse_bound(operator: &str, word: &str) -> Option<Vec<Bound>> {
    use Ordering::{Equal, Greater, Less};
    if matches!(operator, "" | "=" | "==") {
        let wildcard = word.strip_suffix(".*").or(word.strip_suffix(".x"));
        let bound = if word.is_empty() {
            return None;
        } else if word == "*" {
            Bound::Prefix(Version::parse("0")?, 0)
        } else if let Some(prefix) = wildcard {
            let (version, parts) = Version::parse_counting(prefix)?;
            Bound::Prefix(version, parts)
        } else if !word.contains('+')
            && let Some(version) = Version::parse(word)
        {
            Bound::Ordered(&[Equal], version)
        } else {
            Bound::Spelled(word.to_owned())
        };
        return Some(vec![bound]);
    }
    let (version, written) = Version::parse_counting(word)?;
    let (orders, fixed_parts): (&[Ordering], usize) = match operator {
        ">" => (&[Greater], 0),
        ">=" => (&[Greater, Equal], 0),
        "<" => (&[Less], 0),
        "<=" => (&[Less, Equal], 0),
        "!=" => (&[Less, Greater], 0),
        "~" => (&[Greater, Equal], written.min(2)),
        "~=" => (&[Greater, Equal], (written - 1).max(1)),
        "^" => (
            &[Greater, Equal],
            version
                .release
                .iter()
                .position(|part| *part != 0)
                .map_or(written, |at| at + 1),
        ),
        _ => return None,
    };
    Some(vec![
        Bound::Ordered(orders, version.clone()),
        Bound::Prefix(version, fixed_parts),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_by_precedence() {
        let ascending = [
            "v1.2",
            "1.2.1",
            "3.4.0.dev1",
            "3.4.0a1",
            "3.4.0-beta.2",
            "3.4.0rc1",
            "3.4.0rc9",
            "3.4.0-rc.10",
            "3.4.0",
            "3.4.0.post1",
            "3.4.0.1",
            "3.5.0rc1",
            "3.10.0",
            "2026.08.31",
        ];
        for pair in ascending.windows(2) {
            assert!(
                Version::parse(pair[0]).unwrap() < Version::parse(pair[1]).unwrap(),
                "{pair:?}"
            );
        }
    }

    #[test]
    fn requirements_accept_and_refuse() {
        for (requirement, accepted, refused) in [
            (">=3.4.0", "3.5.0rc1", "3.4.0rc1"),
            (">= 3.4, <4", "3.10.0", "4.0.0"),
            ("1.2", "v1.2.0+build", "1.2.1"),
            ("1.2.0+abc", "1.2.0+abc", "1.2.0+def"),
            ("^0.2.3", "0.2.9", "0.3.0"),
            ("^1.2", "1.9", "2.0.0rc1"),
            ("~1.2.3", "1.2.9", "1.3.0"),
            ("1.x || 3.1.*", "3.1.7", "3.2"),
            ("deadbeef", "deadbeef", "deadbeee"),
            (">=3.4.0", "20260831", "5a91c0d"),
            (">=3.4.0", "5a1", "7e12345-dirty"),
            ("!=1", "2", "unknown"),
            ("*", "0.1", ""),
        ] {
            let parsed: VersionRequirement = requirement.parse().unwrap();
            assert!(parsed.matches(accepted), "{requirement} accepts {accepted}");
            assert!(!parsed.matches(refused), "{requirement} refuses {refused}");
        }
    }

    #[test]
    fn a_garbled_requirement_is_an_error() {
        for garbled in ["", ">=", ">=banana", "=>1", ">>1", "1 ||"] {
            assert!(garbled.parse::<VersionRequirement>().is_err(), "{garbled}");
        }
    }
}
