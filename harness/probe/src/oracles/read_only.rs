//! A tool that declares `readOnlyHint` changes nothing.
//!
//! Counters and caches change with any call. So a change counts only if it is in the very record that
//! the call named, or in a file.

use std::path::PathBuf;

use super::*;

pub(super) async fn experiment(walk: &mut Walk<'_>, tool: &Rc<Operation>) -> Flow {
    require(tool.declares("readOnlyHint"))?;
    let call = walk.ordinary(tool, Target::New).await?;
    let views = walk.views(tool, call.context, Scope::Everything);
    watch(walk, call, &views[..views.len().min(4)])
        .await
        .map(drop)
}

/// A first call may be the only one that shows it, as where a record is marked as read.
pub(crate) async fn call_watched(walk: &mut Walk<'_>, call: Call) -> Flow<Rc<Outcome>> {
    if !call.operation.declares("readOnlyHint") {
        return walk.call(call).await;
    }
    let listed = call.links.iter().find(|link| link.owner.is_none());
    let list = listed.and_then(|link| walk.run.history.calls().find(|it| it.id == link.from));
    let list = list.filter(|it| walk.is_view(&it.operation)).cloned();
    watch(walk, call, list.as_slice()).await
}

async fn watch(walk: &mut Walk<'_>, call: Call, views: &[Call]) -> Flow<Rc<Outcome>> {
    // One of the views may be what writes, which shows if they are read twice.
    for _ in 0..views.len().min(2) {
        walk.read(views).await?;
    }
    let outcome = walk.watch(call).await?;
    walk.read(views).await?;
    Ok(outcome)
}

/// The files that changed during a step, apart from those that change with no call in flight.
fn changed_files(scene: &Scene<'_>, entry: &Entry) -> Vec<(PathBuf, bool)> {
    let of = |entry: &Entry| entry.effects.files.as_ref().map(|it| it.paths.clone());
    let pauses = scene
        .history
        .entries()
        .iter()
        .filter(|it| it.step.is_pause());
    let restless: Vec<_> = pauses.filter_map(of).flatten().collect();
    of(entry)
        .into_iter()
        .flatten()
        .filter(|it| !restless.contains(it))
        .collect()
}

pub(super) fn check_files(scene: &Scene<'_>, entry: &Entry) -> Option<Finding> {
    let outcome = entry.only().filter(|_| entry.effects.files.is_some())?;
    ensure(outcome.operation().declares("readOnlyHint"))?;
    // A file that the call itself names is neither a cache nor a log.
    let paths = json::leaves(&outcome.call.arguments).into_iter();
    let paths: Vec<&str> = paths
        .filter_map(|it| it.1.as_str()?.strip_prefix("${tmp}/"))
        .collect();
    let mut files = changed_files(scene, entry).into_iter();
    let (path, _) = files
        .find(|(path, is_watched)| *is_watched || paths.iter().any(|it| path.ends_with(it)))?;
    let what = format!(
        "declares readOnlyHint, but changed the file `{}`",
        path.file_name()?.display()
    );
    Some(Finding::new(READ_ONLY, outcome, what).proved_by(Proof::Inference))
}

pub(super) fn check(scene: &Scene<'_>, change: &Change<'_>) -> Option<Finding> {
    let (before, after) = (change.before, change.after);
    ensure(change.is_quiet() && before.is_accepted() && after.is_accepted())?;
    let entries = scene.history.entries().iter().rev();
    let calls = entries.filter_map(|it| Some((it, it.only()?)));
    let between: Vec<_> = calls
        .take_while(|it| it.1.id > before.id)
        .filter(|it| it.1.id < after.id)
        .collect();
    // Only a call that was watched has nothing but views around it.
    let mut watched = between.iter().filter(|it| it.0.effects.files.is_some());
    let (entry, suspect) = watched.next().filter(|_| watched.next().is_none())?;
    let tool = suspect.operation();
    ensure(tool.declares("readOnlyHint") && tool != after.operation())?;
    // A word of the tool's own name only says what the records are.
    let counts = |word: &String| names::BOOKKEEPING.fit(word) && !tool.guess.noun.contains(word);
    let is_bookkeeping = |name: &str| names::words(name).iter().any(counts);
    let mut facts = change.facts(scene.catalog);
    facts.retain(|it| !is_bookkeeping(&it.field) && !is_bookkeeping(&after.operation().name));
    if between.len() > 1 {
        let without_it = scene.model.change(before).filter(Change::is_quiet)?;
        let by_others = without_it.facts(scene.catalog);
        facts.retain(|it| !by_others.contains(it));
    }
    let keys = || {
        suspect
            .call
            .links
            .iter()
            .map(|it| json::plain(suspect.call.at(&it.argument)))
    };
    let is_tied = facts
        .iter()
        .all(|fact| keys().any(|key| fact.is_about(&key)));
    scene.judge(
        READ_ONLY,
        is_tied || !changed_files(scene, entry).is_empty(),
    )?;
    let how = change.describe(facts.first()?);
    let what = format!("declares readOnlyHint, but changed what {after} gives: {how}");
    Some(Finding::new(READ_ONLY, suspect, what).expecting_same(change, scene.catalog))
}
