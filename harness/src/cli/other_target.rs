//! Keeping a configuration's cases, probes and secrets with the target that it names.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, ArgMatches};

use super::args::TARGET_OPTIONS;
use crate::error::Error;
use crate::text;
use crate::transport::platform;

/// Whether an option only says how to judge or report. Any other may call a tool or hand over a secret,
/// so a new option is held back until it is named here.
pub(super) fn is_harmless(arg: &Arg, words: &[OsString]) -> bool {
    let headings = ["Expectations", "Reports", "Limits", "Launches"];
    match arg.get_long().unwrap_or_default() {
        // Only the core suite calls no real tool.
        "suite" => (words.iter()).all(|word| word == "--suite=core" || word == "--suite=none"),
        // These are the file's target itself.
        "host-config" | "server" | "host-format" => true,
        "filter" | "skip" | "fail-on-skip" | "revision" | "cwd" | "engine" | "seed"
        | "transport" | "save-failures" => true,
        _ => {
            words.is_empty() || (arg.get_help_heading()).is_some_and(|own| headings.contains(&own))
        }
    }
}

/// Whether the command line names the same server as the file's `--option=value` words.
pub(super) fn is_same_target(matches: &ArgMatches, in_file: &[OsString]) -> bool {
    let given = |id: &str| -> Vec<String> {
        let values = matches.try_get_raw(id).ok().flatten().into_iter().flatten();
        values.map(|value| value.to_string_lossy().into()).collect()
    };
    let split = |line: &String| platform::split_command(line).unwrap_or_default();
    (TARGET_OPTIONS.iter().filter(|long| **long != "reference")).all(|long| {
        let prefix = format!("--{long}=");
        let own = (in_file.iter())
            .filter_map(|word| Some(word.to_str()?.strip_prefix(&prefix)?.to_owned()));
        let (own, given_values) = (Vec::from_iter(own), given(&long.replace('-', "_")));
        match *long {
            "cmd" => {
                let command = given_values.iter().flat_map(split).chain(given("program"));
                own.iter().flat_map(split).eq(command)
            }
            _ => own == given_values,
        }
    })
}

/// Whether the command line picks another server than the file does from the same host's configuration.
pub(super) fn is_other_entry(matches: &ArgMatches, in_file: &[OsString]) -> bool {
    let own = (in_file.iter()).find_map(|word| word.to_str()?.strip_prefix("--server="));
    let given = matches.try_get_one::<String>("server").ok().flatten();
    own.zip(given).is_some_and(|(own, given)| own != given)
}

pub(super) fn refusal(path: &Path, keys: &[&str]) -> Error {
    let (path, keys) = (path.display(), text::some_of(keys, 10));
    Error::new(
        format!("{path} is for another server than the one given, which would get its {keys}"),
        format!("add `--config {path}` if they are meant for this one too, or `--no-config`"),
    )
}
