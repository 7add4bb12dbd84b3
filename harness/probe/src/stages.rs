//! The order of a run. Each stage gives every operation a turn before any gets another.

use crate::executor::{Flow, tolerate};
use crate::oracles::{self, Experiment};
use crate::report::Ending;
use crate::vary::Variation;
use crate::walk::Walk;
use crate::{reach, shrink};

/// The variants that each operation gets before each group of experiments, so that a short budget sees some of both.
const FIRST_VARIANTS: usize = 6;
/// How many of the tools that the stand-in answers get each experiment.
const MOST_WRAPPERS: usize = 2;

pub(crate) async fn run(walk: &mut Walk<'_>) {
    // `ending` says why it was cut short.
    let _ = explore(walk).await;
    let run = &walk.run;
    let is_calm = matches!(run.ending, Ending::Done | Ending::Time | Ending::Calls);
    if is_calm && run.driver.is_running() && run.driver.can_start() && run.calls > 0 {
        let _ = walk.confirm().await;
        let _ = oracles::linger(walk).await;
    }
    walk.stop_server().await;
    shrink::all(&mut walk.run, &mut walk.findings).await;
    walk.drop_explained_crashes();
}

async fn explore(walk: &mut Walk<'_>) -> Flow {
    walk.ensure_server().await?;
    reach::all(walk).await?;
    oracles::fail_upstream(walk).await?;
    oracles::hang_upstream(walk).await?;
    experiment(walk, oracles::STUDIES, usize::MAX).await?;
    experiment(walk, oracles::EARLY_EXPERIMENTS, MOST_WRAPPERS).await?;
    let mut variation = Variation::new(walk);
    variation.take_turns(walk, FIRST_VARIANTS).await?;
    experiment(walk, oracles::EXPERIMENTS, MOST_WRAPPERS).await?;
    variation.take_turns(walk, FIRST_VARIANTS).await?;
    experiment(walk, oracles::COSTLY_EXPERIMENTS, MOST_WRAPPERS).await?;
    variation.take_turns(walk, usize::MAX).await?;
    variation.queue_pairs(walk);
    variation.take_turns(walk, usize::MAX).await?;
    variation.at_random(walk).await
}

async fn experiment(walk: &mut Walk<'_>, experiments: &[Experiment], most_wrappers: usize) -> Flow {
    for experiment in experiments {
        let mut wrappers = 0;
        for operation in walk.in_order() {
            // A few show what the tools of a wrapper have in common, such as its client.
            let is_wrapper = walk.of(&operation).request.is_some();
            wrappers += usize::from(is_wrapper);
            if walk.of(&operation).works() && (!is_wrapper || wrappers <= most_wrappers) {
                walk.announce("experimenting with", &operation);
                tolerate(experiment(walk, &operation).await)?;
                walk.run.watches_files = false;
                tolerate(walk.confirm().await)?;
            }
        }
    }
    Ok(())
}
