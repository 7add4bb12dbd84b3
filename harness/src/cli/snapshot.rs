//! `snapshot`.

use super::args::SnapshotArgs;
use super::output;
use super::target::Prepared;
use crate::error::Error;
use crate::files::{self, Existing};
use crate::gate::Contract;
use crate::plan::Selection;
use crate::report::terminal::Terminal;
use crate::rules::{lifetime, wire};
use crate::runner::{Exit, Stopped};
use crate::verdict::{CheckResult, Skip, Status};
use crate::{secrets, text};

pub(super) fn snapshot(args: &SnapshotArgs) -> Result<Exit, Stopped> {
    let existing = Existing::forced(args.force);
    existing.admit(&args.out)?;
    let mut prepared = Prepared::new(&args.target, &args.limits, &args.revision)?;
    let settings = &mut prepared.settings;
    settings.suites.clear();
    settings.gates.is_snapshot = true;
    let selection = Selection::new(settings)?;
    let (report, mut recorded) =
        crate::runner::run_and_inspect(settings, &selection, &|_| {}, |server_infos| {
            Contract::record(server_infos).map(|made| (made.render(), made.describe()))
        })?;
    if report.results.iter().any(is_obstacle) {
        recorded = Err("the server could not be opened and listed in full".to_owned());
    }

    let path = args.out.display();
    match recorded {
        Ok((json, eras)) => {
            files::write_atomically(&args.out, text::inert_json(&json).as_bytes(), existing)?;
            output::print(&format!("wrote {path}\n  {}\n", eras.join("\n  ")))?;
            // Masking it would make the contract differ from the server.
            if secrets::mask(&json) != json {
                output::complain(format!(
                    "note: the server put what looks like a secret into {path}: read it before you commit it"
                ));
            }
            Ok(Exit::Clean)
        }
        Err(why) => {
            let shown = (report.results.iter()).filter(|result| {
                result.status() == Status::Fail || is_obstacle(result) && result.skip().is_none()
            });
            let terminal = Terminal {
                colour: output::wants_colour(),
                verbose: false,
                rerun: &|_, _| "the same command".to_owned(),
            };
            output::print(&terminal.findings(shown))?;
            output::complain(Error::new(
                format!("{path} was not written: {why}"),
                "repair the server first, since a contract with gaps would not guard what is missing",
            ));
            Ok(Exit::ChecksFailed)
        }
    }
}

/// A finding which means that an era, or a part of a list, may have gone unseen.
fn is_obstacle(result: &CheckResult) -> bool {
    let rules = [
        &lifetime::OPENS,
        &lifetime::SPEAKS_REVISION,
        &wire::STABLE_CURSORS,
    ];
    (!result.findings().is_empty() && rules.iter().any(|rule| rule.id == result.check.id))
        || matches!(result.skip(), Some(Skip::Blocked(_)))
}
