//! With `--persistent`, a restart undoes no write that was acknowledged.

use super::*;

pub(super) async fn experiment(walk: &mut Walk<'_>, writer: &Rc<Operation>) -> Flow {
    require(walk.run.options.persistent && walk.run.driver.can_restart())?;
    require(!walk.reads(writer) && !walk.lessons(writer).shown_by.is_empty())?;
    let rich = walk.of(writer).rich.clone();
    let write = walk.write_and_read(writer, &rich, Scope::Record).await?;
    let views = walk.views(writer, Some(write.id), Scope::Record);
    walk.refresh(&views).await?;
    walk.perform(Step::Restart).await?;
    walk.read(&views).await?;
    walk.confirm().await?;
    // The store may have forgotten all of them, and give their ids to others.
    walk.pool.use_up(|_| true);
    Ok(())
}

pub(super) fn check(scene: &Scene<'_>, change: &Change<'_>) -> Option<Finding> {
    let (model, before, after) = (scene.model, change.before, change.after);
    ensure(change.has_restarted && change.writes.is_empty())?;
    let found = |write: &Outcome, what: &str, expect| {
        let finding = Finding::belied(SURVIVES_RESTART, write, after, what).showing(before);
        scene.found(
            SURVIVES_RESTART,
            Some(finding.expecting(after, expect).proved_by(Proof::Race)),
        )
    };
    let removal = |tracer| Some((tracer, model.written.get(tracer)?.removed_by?));
    if let Some((tracer, (remover, reading))) = change.gained.iter().find_map(removal) {
        let what = "shows that a restart undid it";
        return Some(
            found(&model.writes[&remover], what, Expect::with_none([tracer]))?.needing([reading]),
        );
    }
    ensure(before.shows_store())?;
    let is_in_view = |it: &Outcome| {
        it.parents
            .iter()
            .chain([&it.id])
            .any(|it| change.would_show(*it))
    };
    let lost = change
        .lost
        .iter()
        .filter_map(|it| Some((model.write_of(it)?, it)));
    let latest = lost.filter(|it| is_in_view(it.0)).max_by_key(|it| it.0.id);
    let (last, tracer) = scene.found(SURVIVES_RESTART, latest)?;
    // If its whole record is gone, that is the fault of what made the record.
    let is_gone = |it: &&Outcome| !it.brought.is_empty() && !model.shows_any(after, &[it.id]);
    let chain = std::iter::successors(Some(last), |it| model.parents(it).next().filter(is_gone));
    let what = "does not show it after a restart";
    Some(found(chain.last()?, what, Expect::with_any([tracer]))?.needing([last.id]))
}
