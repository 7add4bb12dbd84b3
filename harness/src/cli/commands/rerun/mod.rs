//! The command that reruns one finding.

mod arguments;

pub(super) use arguments::{refuse_masks, shown_arguments};

use crate::run_log::CheckKind;
use crate::secrets::MASK;
use crate::transport::platform;
use crate::verdict::{CheckResult, Finding};

/// Options that would hide the evidence, or overwrite the first run's files.
const DROPPED_OPTIONS: &[&str] = &[
    "--format",
    "--html",
    "--junit",
    "--markdown",
    "--save-failures",
    "--save-run",
];

/// The user's own command line, taken apart.
#[derive(Default)]
pub(super) struct RerunCommand {
    options: Vec<String>,
    /// What chose the checks, which a rerun of one check chooses anew.
    selection: Vec<String>,
    revisions: Vec<String>,
    /// What chose the tools of a probe.
    only: Vec<String>,
    /// From `--` on.
    program: Vec<String>,
    can_select: bool,
}

impl RerunCommand {
    /// `words` starts with the subcommand. A saved run of an earlier release may hold private values in them.
    pub(super) fn new(words: &[String], is_smoke: bool) -> Self {
        let mut command = Self {
            can_select: !is_smoke,
            ..Self::default()
        };
        let mut dropped = Vec::new();
        let mut words = shown_arguments(words).into_iter();
        while let Some(word) = words.next() {
            let list = match word.split('=').next().unwrap_or_default() {
                "--" => {
                    command.program = [word].into_iter().chain(words).collect();
                    break;
                }
                "--update-baseline" => continue,
                "--filter" | "--fail-on-skip" => &mut command.selection,
                "--only" => &mut command.only,
                "--revision" => &mut command.revisions,
                name if DROPPED_OPTIONS.contains(&name) => &mut dropped,
                _ => {
                    command.options.push(word);
                    continue;
                }
            };
            let has_value = word.contains('=');
            list.push(word);
            if !has_value {
                list.extend(words.next());
            }
        }
        command
    }

    pub(super) fn of(&self, result: &CheckResult, finding: &Finding) -> String {
        let case = if result.check.kind == CheckKind::Case {
            Some(&result.check.id)
        } else {
            finding.violation.during.as_ref()
        };
        let mut words = vec![env!("CARGO_PKG_NAME")];
        words.extend(self.options.iter().map(String::as_str));
        let can_select = self.can_select && !finding.is_about_the_run;
        if finding.is_about_the_run {
            words.extend(self.selection.iter().map(String::as_str));
        }
        if can_select {
            words.extend(["--filter", case.unwrap_or(&result.check.id)]);
        }
        let needed = &finding.violation.needed_tools;
        if needed.is_empty() || words.get(1) != Some(&"probe") {
            words.extend(self.only.iter().map(String::as_str));
        } else {
            words.extend(needed.iter().flat_map(|tool| ["--only", tool]));
        }
        // A finding outside any case may come from comparing revisions.
        if can_select && case.is_some() {
            words.extend(["--revision", result.revision.as_str()]);
        } else {
            words.extend(self.revisions.iter().map(String::as_str));
        }
        words.extend(self.program.iter().map(String::as_str));
        let is_incomplete = words.iter().any(|word| word.contains(MASK));
        let line = platform::join_command(words);
        if is_incomplete {
            return format!("{line}  # put your own value back in place of each {MASK}");
        }
        line
    }
}
