//! The order of a run. Each stage gives every operation a turn before any gets another.

use std::ops::Range;
use std::rc::Rc;

use crate::catalog::Operation;
use crate::executor::{Flow, tolerate};
use crate::oracles::{self, Experiment};
use crate::reach::Reach;
use crate::report::Ending;
use crate::shrink;
use crate::vary::Variation;
use crate::walk::Walk;

/// The rounds of the search for recipes. Studying the tools that it has reached shows ids and names that the others
/// may lack, so it goes on after each study.
const ROUNDS: [Range<usize>; 3] = [0..7, 7..9, 9..11];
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
    let (mut reach, mut studied) = (Reach::begin(walk), Vec::new());
    for rounds in ROUNDS {
        reach.search(walk, rounds).await?;
        oracles::fail_upstream(walk).await?;
        if studied.is_empty() {
            oracles::hang_upstream(walk).await?;
        }
        let mut reached = walk.in_order();
        reached.retain(|it| walk.of(it).works() && !studied.contains(it));
        if reached.is_empty() {
            break;
        }
        for study in oracles::STUDIES {
            for operation in &reached {
                try_experiment(walk, study, operation).await?;
            }
        }
        studied.extend(reached);
    }
    experiment(walk, oracles::EARLY_EXPERIMENTS).await?;
    let mut variation = Variation::new(walk);
    variation.take_turns(walk, FIRST_VARIANTS).await?;
    experiment(walk, oracles::EXPERIMENTS).await?;
    variation.take_turns(walk, FIRST_VARIANTS).await?;
    experiment(walk, oracles::COSTLY_EXPERIMENTS).await?;
    variation.take_turns(walk, usize::MAX).await?;
    variation.queue_pairs(walk);
    variation.take_turns(walk, usize::MAX).await?;
    variation.at_random(walk).await
}

async fn experiment(walk: &mut Walk<'_>, experiments: &[Experiment]) -> Flow {
    for experiment in experiments {
        let mut wrappers = 0;
        for operation in walk.in_order() {
            // A few show what the tools of a wrapper have in common, such as its client.
            let is_wrapper = walk.of(&operation).request.is_some();
            wrappers += usize::from(is_wrapper);
            if !is_wrapper || wrappers <= MOST_WRAPPERS {
                try_experiment(walk, experiment, &operation).await?;
            }
        }
    }
    Ok(())
}

async fn try_experiment(
    walk: &mut Walk<'_>,
    experiment: &Experiment,
    operation: &Rc<Operation>,
) -> Flow {
    if walk.of(operation).works() {
        walk.announce("experimenting with", operation);
        tolerate(experiment(walk, operation).await)?;
        walk.run.watches_files = false;
        tolerate(walk.confirm().await)?;
    }
    Ok(())
}
