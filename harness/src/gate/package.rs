//! What has to hold for a server that was installed from a package.

use std::sync::LazyLock;

use regex::Regex;

use crate::json::brief;
use crate::protocol::{Level, ServerInfo};
use crate::rules::{Notes, Rule, Violation};
use crate::text;
use crate::transport::Installed;

pub(super) static VERSION: Rule = Rule::own(
    Level::Should,
    "package/version",
    "The server gives the version of its package",
    "Hosts log this version, and bug reports quote it. Give the server the one in the package's metadata: `importlib.metadata.version` in Python, package.json in Node.",
);

pub(super) fn judge(package: &Installed, server_info: &ServerInfo, notes: &mut Notes) {
    let own = &package.manifest.version;
    let given = server_info.implementation["version"]
        .as_str()
        .unwrap_or_default();
    notes.check(&VERSION, is_same_version(given, own), || {
        let sdk = package.sdks.iter().find(|(_, version)| *version == given);
        let quoted = brief(&given.into());
        // No subject holds a version, so that a baseline outlasts a release.
        let (subject, gives, level) = match sdk {
            _ if given.is_empty() => ("no version", "no version".to_owned(), Level::Advice),
            Some((sdk, _)) => (
                "its SDK's version",
                format!("{quoted}, which is the version of `{sdk}`"),
                Level::Advice,
            ),
            None => (
                "another version",
                format!("the version {quoted}"),
                Level::Should,
            ),
        };
        let message = format!("the package is version {own}, but the server gives {gives}");
        Violation::new(subject, message).at_most(level)
    });
}

/// A fresh install may take another SDK than the checkout has, so the report says which.
pub(super) fn remark(package: &Installed) -> String {
    let (name, version) = (&package.manifest.name, &package.manifest.version);
    let mut remark = format!("{} installed `{name} {version}`", package.installer);
    let sdks: Vec<_> = package
        .sdks
        .iter()
        .map(|(sdk, version)| format!("{sdk} {version}"))
        .collect();
    if !sdks.is_empty() {
        remark += &format!(", and chose {} for it", text::some_of(&sdks, 5));
    }
    remark
}

/// Python's tools respell a version, so `v1.2-beta.1+abc` is `1.2.0b1`.
pub(super) fn is_same_version(one: &str, other: &str) -> bool {
    parts(one) == parts(other)
}

fn parts(version: &str) -> Vec<String> {
    static PART: LazyLock<Regex> = LazyLock::new(|| text::regex("[0-9]+|[a-z]+"));
    let version = version.to_lowercase();
    let public = version
        .trim_start_matches('v')
        .split('+')
        .next()
        .unwrap_or_default();
    let (mut parts, mut zeros) = (Vec::new(), 0);
    for part in PART.find_iter(public) {
        let part = match part.as_str().trim_start_matches('0') {
            "alpha" => "a",
            "beta" => "b",
            "c" | "pre" | "preview" => "rc",
            other => other,
        };
        if part.is_empty() {
            zeros += 1;
            continue;
        }
        // Zeros count only before another number.
        if part.starts_with(|c: char| c.is_ascii_digit()) {
            parts.extend(std::iter::repeat_n("0".to_owned(), zeros));
        }
        zeros = 0;
        parts.push(part.to_owned());
    }
    // So that `0.0.0` is not taken for no version.
    if parts.is_empty() && zeros > 0 {
        parts.push("0".to_owned());
    }
    parts
}

#[test]
fn a_version_is_the_same_however_it_is_spelled() {
    for (one, other, is_same) in [
        ("1.2.0", "v1.2", true),
        ("1.2.0b1", "1.2.0-beta.1+abc", true),
        ("2025.7.1", "2025.07.01", true),
        ("1.0.1", "1.1", false),
        ("0.1.0", "1.0.0", false),
        ("1.10.0", "1.1.0", false),
        ("1.2.0rc1", "1.2.0", false),
        ("0.0.0", "", false),
    ] {
        assert_eq!(is_same_version(one, other), is_same, "{one} {other}");
    }
}
