//! Packing cases into as few launches as they allow.

use crate::case::{Case, Input, Placement};
use crate::settings::Mode;

/// Cases that follow each other in one process, as long as it lasts.
#[derive(Debug, Default)]
pub(crate) struct Batches<'a> {
    /// For the process that was opened to learn about the server.
    pub shared: Vec<&'a Case>,
    /// Each for a launch of its own.
    pub fresh: Vec<Vec<&'a Case>>,
    /// The cases that cannot run, each with the reason.
    pub left_out: Vec<(&'a Case, &'static str)>,
}

/// `has_shared_server` says whether an opened process is waiting to be used.
pub(crate) fn pack<'a>(cases: Vec<&'a Case>, mode: Mode, has_shared_server: bool) -> Batches<'a> {
    let mut batches = Batches::default();
    let (mut firsts, mut lasts, mut own) = (Vec::new(), Vec::new(), Vec::new());
    for case in cases {
        let needs_own = mode == Mode::Isolated || (mode.is_one_launch() && case.launches());
        if needs_own {
            own.push(vec![case]);
            continue;
        }
        match case.placement {
            Placement::Own => own.push(vec![case]),
            Placement::First => firsts.push(vec![case]),
            Placement::Shared => batches.shared.push(case),
            Placement::Last => lasts.push(case),
        }
    }
    // Invalid input comes late, since what follows it is advice at most, and a shutdown comes last.
    lasts.sort_by_key(|case| (case.stops_main(), case.input));
    // The long-lived process gets the clean shutdown: it has had the most to go wrong.
    let clean_shutdown = lasts
        .iter()
        .position(|case| case.stops_main() && case.input == Input::Ordinary);
    if let Some(position) =
        clean_shutdown.filter(|_| has_shared_server || !batches.shared.is_empty())
    {
        batches.shared.push(lasts.remove(position));
    }
    let is_idle = has_shared_server && batches.shared.is_empty();
    if is_idle && !mode.is_one_launch() {
        batches.shared = take_chain(&mut lasts);
    }
    // From the end, since the first is the counter-offer, which a server is free to refuse.
    for batch in firsts
        .iter_mut()
        .rev()
        .filter(|batch| !batch[0].stops_main() && batch[0].input < Input::Invalid)
    {
        batch.extend(take_chain(&mut lasts));
    }
    while !lasts.is_empty() {
        firsts.push(take_chain(&mut lasts));
    }
    batches.fresh = firsts.into_iter().chain(own).collect();
    if mode.is_one_launch() {
        let why = "it needs another launch, and `--quick` allows only one";
        let cases = batches.fresh.drain(..).flatten();
        batches.left_out.extend(cases.map(|case| (case, why)));
    }
    batches
}

/// The `last` cases that one process can take: all that leave it running, then one that stops it.
fn take_chain<'a>(lasts: &mut Vec<&'a Case>) -> Vec<&'a Case> {
    let running = lasts.partition_point(|case| !case.stops_main());
    let has_invalid = lasts[..running]
        .iter()
        .any(|case| case.input == Input::Invalid);
    let mut chain: Vec<&Case> = lasts.drain(..running).collect();
    let fits = lasts
        .iter()
        .position(|case| !has_invalid || case.input == Input::Invalid);
    chain.extend(fits.map(|position| lasts.remove(position)));
    chain
}
