//! The variables that a launch gets, and `${tmp}` in them and in its arguments.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::platform;

const PLACEHOLDER: &str = "${tmp}";
/// Stands for the placeholder's own text, as in a case file.
const ESCAPED: &str = "$${tmp}";

/// The variables that programs prefer to `HOME`, each with its usual place inside the home folder.
const HOME_FOLDERS: &[(&str, &str)] = &[
    ("USERPROFILE", ""),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_RUNTIME_DIR", ""),
    ("XDG_STATE_HOME", ".local/state"),
    #[cfg(windows)]
    ("APPDATA", r"AppData\Roaming"),
    #[cfg(windows)]
    ("LOCALAPPDATA", r"AppData\Local"),
];

pub(super) fn mentions_tmp(word: impl AsRef<OsStr>) -> bool {
    let text = word.as_ref().to_str().unwrap_or_default();
    text.split(ESCAPED).any(|part| part.contains(PLACEHOLDER))
}

pub(super) fn expand(text: &str, tmp: Option<&Path>) -> String {
    let tmp = tmp.map_or(PLACEHOLDER.into(), Path::to_string_lossy);
    let parts = text
        .split(ESCAPED)
        .map(|part| part.replace(PLACEHOLDER, &tmp));
    parts.collect::<Vec<_>>().join(PLACEHOLDER)
}

pub(super) fn expand_word(word: &OsStr, tmp: Option<&Path>) -> OsString {
    word.to_str()
        .map_or_else(|| word.to_owned(), |text| expand(text, tmp).into())
}

/// The target's variables, expanded, and then the launch's. Later entries win.
///
/// When either moves `HOME` into `tmp`, the [`HOME_FOLDERS`] that it does not set go along.
/// Otherwise an inherited `XDG_DATA_HOME` would lead the server back to the user's own data.
pub(super) fn layered(
    target: &[(String, String)],
    launch: &[(String, String)],
    tmp: Option<&Path>,
) -> Vec<(String, String)> {
    let expanded = target
        .iter()
        .map(|(name, value)| (name.clone(), expand(value, tmp)));
    let mut variables = Vec::new();
    for layer in [expanded.collect(), launch.to_vec()] {
        let home = layer.iter().rfind(|(name, _)| name == "HOME");
        if let Some(home) = home.map(|(_, value)| Path::new(value))
            && tmp.is_some_and(|tmp| home.starts_with(tmp))
        {
            variables.extend(HOME_FOLDERS.iter().map(|(name, place)| {
                let folder = home.join(place);
                let folder = folder.components().as_path().to_string_lossy();
                ((*name).to_owned(), folder.into_owned())
            }));
        }
        variables.extend(layer);
    }
    variables
}

/// The value that a program gets: the last of those `given`, or else the one that it inherits.
pub(super) fn lookup(given: &[(String, String)], name: &str) -> Option<OsString> {
    let is_it = |other: &str| other == name || (name == "PATH" && platform::is_search_path(other));
    match given.iter().rfind(|(other, _)| is_it(other)) {
        Some((_, value)) => Some(value.into()),
        None => std::env::var_os(name),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn only_the_unescaped_placeholder_is_expanded() {
        let expanded = expand("${tmp}/a:$${tmp}:${HOME}:${tmp}", Some("/t".as_ref()));
        assert_eq!(expanded, "/t/a:${tmp}:${HOME}:/t");
        assert!(mentions_tmp("--store=${tmp}") && !mentions_tmp("$${tmp} $tmp"));
    }

    #[test]
    fn other_home_folders_follow_a_home_in_tmp() {
        let of = |target: &[(&str, &str)], launch: &[(&str, &str)]| {
            let own = |pairs: &[(&str, &str)]| {
                pairs
                    .iter()
                    .map(|(a, b)| (a.to_string(), b.to_string()))
                    .collect::<Vec<_>>()
            };
            HashMap::<_, _>::from_iter(layered(&own(target), &own(launch), Some("/t".as_ref())))
        };
        let case = [("XDG_CACHE_HOME", "/kept"), ("HOME", "/t")];
        let moved = of(&[("XDG_DATA_HOME", "/live")], &case);
        assert_eq!(moved["XDG_DATA_HOME"], "/t/.local/share");
        assert_eq!(moved["XDG_CACHE_HOME"], "/kept");
        assert_eq!(of(&[("HOME", "${tmp}/h")], &[])["USERPROFILE"], "/t/h");
        assert_eq!(of(&[("HOME", "/elsewhere")], &[]).len(), 1);
    }
}
