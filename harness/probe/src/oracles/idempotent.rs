//! A second call of a tool that declares `idempotentHint` changes nothing more.

use super::*;

pub(super) async fn experiment(walk: &mut Walk<'_>, writer: &Rc<Operation>) -> Flow {
    require(writer.declares("idempotentHint") && !walk.reads(writer))?;
    let first = walk.try_out(writer, &walk.of(writer).rich.clone()).await?;
    let views = walk.views(writer, Some(first.id), Scope::Neighbours);
    walk.read(&views).await?;
    walk.call(first.call.clone()).await?;
    walk.read(&views).await
}

pub(super) fn check(scene: &Scene<'_>, change: &Change<'_>) -> Option<Finding> {
    let (second, after) = (change.only_write()?, change.after);
    let (first, reader) = (scene.last_write(second)?, after.operation());
    ensure(second.operation().declares("idempotentHint") && first.call.is_like(&second.call))?;
    // A log grows with each call, so this has to be a reader of the records themselves.
    ensure(!after.parents.is_empty() || scene.catalog.has_same_noun(reader, second.operation()))?;
    ensure(after.shows_store() && !reader.guess.quotes)?;
    let mut facts = change.facts(scene.catalog).into_iter();
    let fact = scene.found(
        IDEMPOTENT,
        facts.find(|it| !names::BOOKKEEPING.fit(&it.field)),
    )?;
    let how = change.describe(&fact);
    let what = format!(
        "declares idempotentHint, but the same call again changed what {after} gives: {how}"
    );
    let finding = Finding::new(IDEMPOTENT, second, what).needing([first.id]);
    Some(finding.expecting_same(change, scene.catalog))
}
