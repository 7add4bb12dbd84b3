//! `snapshot`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::terminal;
use crate::error::Error;
use crate::files::{self, Existing};
use crate::gate::Contract;
use crate::options::Resolved;
use crate::output;
use crate::plan::Selection;
use crate::rules::{lifetime, wire};
use crate::settings::RevisionChoice;
use crate::text;
use crate::verdict::{self, CheckResult, Exit, Policy, Status, Stopped};

#[derive(Debug, Args)]
pub(super) struct SnapshotArgs {
    /// The file to write
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    pub force: bool,
}

pub(super) fn snapshot(args: &SnapshotArgs, resolved: Resolved) -> Result<Exit, Stopped> {
    let existing = Existing::forced(args.force);
    existing.admit(&args.out)?;
    let mut prepared = resolved.prepare()?;
    let settings = &mut prepared.settings;
    settings.suites.clear();
    settings.gates.is_snapshot = true;
    let earlier = earlier_contract(&args.out, &settings.revisions)?;
    let selection = Selection::new(settings)?;
    let (log, mut recorded) =
        crate::runner::run_and_inspect(settings, &selection, &|_| {}, Contract::record)?;
    let report = verdict::decide(&log, &Policy::default()).report;
    if report.results.iter().any(is_obstacle) {
        recorded = Err("the server could not be opened and listed in full".to_owned());
    }

    let path = args.out.display();
    let masked = recorded.and_then(|mut contract| {
        if let Some(earlier) = earlier {
            contract.keep_other_eras(earlier);
        }
        Ok((contract.mask()?, contract))
    });
    let (note, contract) = match masked {
        Ok(masked) => masked,
        Err(why) => {
            let shown = report.results.iter().filter(|result| {
                result.status() == Status::Fail
                    || is_obstacle(result) && result.status() != Status::Skip
            });
            output::print(&terminal::findings(shown, terminal::wants_colour()))?;
            output::complain(Error::new(
                format!("{path} was not written: {why}"),
                "repair the server first, since a contract with gaps would not guard what is missing",
            ));
            return Ok(Exit::ChecksFailed);
        }
    };
    let json = text::inert_json(&contract.render());
    files::write_atomically(&args.out, json.as_bytes(), existing)?;
    let eras = contract.describe().join("\n  ");
    output::print(&format!("wrote {path}\n  {eras}\n"))?;
    if let Some(note) = note {
        output::complain(format!("note: {note}"));
    }
    Ok(Exit::Clean)
}

/// The contract at `out`, if the run is not going to look at both eras. What it does not look at has to stay.
fn earlier_contract(out: &Path, revisions: &RevisionChoice) -> Result<Option<Contract>, Error> {
    let RevisionChoice::Named(named) = revisions else {
        return Ok(None);
    };
    let is_one_era = named.windows(2).all(|pair| pair[0].era() == pair[1].era());
    let has_contents = out
        .metadata()
        .is_ok_and(|file| file.is_file() && file.len() > 0);
    if !is_one_era || !has_contents {
        return Ok(None);
    }
    Contract::read(out).map(Some).map_err(|error| {
        output::complain(error);
        Error::new(
            format!(
                "{} was not replaced, since its other era could not be kept",
                out.display()
            ),
            "repair or remove the file, or leave out `--revision`",
        )
    })
}

/// A finding which means that an era, or a part of a list, may have gone unseen.
fn is_obstacle(result: &CheckResult) -> bool {
    let rules = [
        &lifetime::OPENS,
        &lifetime::SPEAKS_REVISION,
        &wire::STABLE_CURSORS,
    ];
    (!result.findings.is_empty() && rules.iter().any(|rule| rule.id == result.check.id))
        || result.blocker().is_some()
}
