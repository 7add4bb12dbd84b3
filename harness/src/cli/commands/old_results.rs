//! Removing the last run's results when this run's options cannot even be read.
//! CI would otherwise publish an old report, which may be green, as this run's.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::report::REPORT_FILES;
use crate::cli::config;
use crate::files;
use crate::json::Node;
use crate::run_log::file::SavedRun;

/// `words` is the whole command line. Since it is faulty, only a file that this program wrote is touched.
pub(super) fn remove(words: &[OsString]) {
    let words = Vec::from_iter(
        words
            .iter()
            .map_while(|word| word.to_str().filter(|word| *word != "--")),
    );
    let subcommand = words.get(1).copied().unwrap_or_default();
    let config = value_of(&words, "config").unwrap_or(config::FILE_NAME.into());
    let is_read = !words
        .iter()
        .any(|word| ["--no-config", "--reference"].contains(word));
    let configured = |long: &str| {
        let file = Node::read(&config).ok().filter(|_| is_read)?;
        Some(config.parent()?.join(file.get(long)?.as_str().ok()?))
    };
    let remove = |long: &str, is_ours: fn(&Path) -> bool| {
        if let Some(path) = value_of(&words, long).or_else(|| configured(long)) {
            let _ = files::clear_output(&path, long, is_ours);
        }
    };
    if ["run", "smoke", "probe", "report"].contains(&subcommand) {
        for file in &REPORT_FILES {
            remove(file.option, file.is_in);
        }
    }
    if ["run", "smoke", "probe"].contains(&subcommand) {
        remove("save-run", SavedRun::is_in);
    }
}

fn value_of(words: &[&str], long: &str) -> Option<PathBuf> {
    (0..words.len()).rev().find_map(|at| {
        match words[at].strip_prefix("--")?.strip_prefix(long)? {
            "" => words.get(at + 1).map(PathBuf::from),
            rest => rest.strip_prefix('=').map(PathBuf::from),
        }
    })
}
