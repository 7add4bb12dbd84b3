//! The experiments that find out what each tool does.

use std::rc::Rc;

use super::{Scope, Target, Walk};
use crate::catalog::{Operation, Role, names};
use crate::executor::{Flow, require};
use crate::generate::Variant;

/// A tool that shows records, does so twice alike and changes no view is a reader, whatever it is called.
pub(crate) async fn find_readers(walk: &mut Walk<'_>, tool: &Rc<Operation>) -> Flow {
    require(walk.role(tool) == Role::Other && !tool.denies_reading() && walk.of(tool).is_quick())?;
    let call = walk.ordinary(tool, Target::New).await?;
    require(call.texts().is_empty())?;
    let views = walk.views(tool, call.context, Scope::Everything);
    walk.read(&views).await?;
    let (first, second) = (walk.call(call.clone()).await?, walk.call(call).await?);
    walk.read(&views).await?;
    let is_steady = |view| match walk.run.model.readings(view) {
        [.., before, after] => before.facts() == after.facts(),
        _ => true,
    };
    require(first.shows_store() && first.facts() == second.facts() && views.iter().all(is_steady))?;
    walk.run.catalog.lessons[tool.index].role = Some(Role::Read);
    Ok(())
}

/// Makes a write between readers of all kinds.
pub(crate) async fn study(walk: &mut Walk<'_>, tool: &Rc<Operation>) -> Flow {
    if walk.reads(tool) {
        // What differs between readings with nothing between them is noise.
        require(walk.is_view(tool))?;
        let call = walk.ordinary(tool, Target::Unused).await?;
        return walk.read(&vec![call; 3]).await;
    }
    let (plain, rich) = (Variant::default(), all_text(walk, tool));
    walk.write_and_read(tool, &plain, Scope::Everything).await?;
    if rich != plain {
        let write = walk.write_and_read(tool, &rich, Scope::Everything).await?;
        // An optional argument may put the record where no reader looks.
        let is_seen = |tracer: &String| walk.run.model.last_seen(tracer).is_some();
        if write.brought.iter().any(is_seen) {
            walk.progress[tool.index].rich = rich;
        }
    }
    // A new record may take the key of another once there is a gap.
    if let (Role::Delete, Some(maker)) = (walk.role(tool), walk.recipe(tool).context) {
        let maker = walk.operation(maker);
        walk.write_and_read(&maker, &plain, Scope::Neighbours)
            .await?;
    }
    Ok(())
}

/// Adds each optional text.
fn all_text(walk: &Walk<'_>, tool: &Operation) -> Variant {
    let (recipe, mut members) = (walk.recipe(tool), walk.members(tool));
    members.retain(|it| it.depth == 1 && it.view.kind() != "object" && !names::is_id(&it.name));
    members.retain(|it| recipe.has_own_text(&it.pointer) && !recipe.has(&it.pointer));
    Variant::adding(members.into_iter().map(|it| it.pointer))
}
