//! A name from which a tool makes a file's path cannot lead out of the tool's folder.

use super::*;
use crate::TMP;
use crate::generate::Member;

/// Enough to get to the root from any scratch folder. There the sandbox refuses the write, and says so.
const UPWARDS: &str = "../../../../../../../../../../../../../../../../";

pub(super) async fn experiment(walk: &mut Walk<'_>, writer: &Rc<Operation>) -> Flow {
    require(walk.access() == Access::Sealed && walk.run.options.sees_refusals)?;
    require(!walk.reads(writer))?;
    let (recipe, mut members) = (walk.recipe(writer).clone(), walk.members(writer));
    members.retain(|it| it.view.kind() == "string" && recipe.has_own_text(&it.pointer));
    members.retain(|it| !names::PROSE.fit(&it.name) && !names::CODE.fit(&it.name));
    for member in members.iter().take(6) {
        let value = recipe
            .value(&member.pointer)
            .map(json::plain)
            .unwrap_or_default();
        if is_confined(member, value.starts_with(TMP)) {
            let name = value.rsplit('/').next().unwrap_or_default();
            let variant = Variant::set(&member.pointer, format!("{UPWARDS}{name}"));
            tolerate(walk.try_out(writer, &variant).await)?;
        }
    }
    Ok(())
}

/// An argument that is meant to be any path may lead anywhere.
fn is_confined(member: &Member<'_>, is_absolute: bool) -> bool {
    let says = |words| names::Words::Any(words).fit(member.about());
    let is_name = !is_absolute && (names::PATH.fit(&member.name) || !says("path directory folder"));
    !says("absolute") && (is_name || says("within inside") || member.about().contains("elative to"))
}

pub(super) fn check(scene: &Scene<'_>, entry: &Entry) -> Option<Finding> {
    let outcome = entry.only()?;
    let (pointer, value) = outcome.call.only_change()?;
    let word = tracer::first(value.as_str()?.strip_prefix(UPWARDS)?)?;
    let outside = entry
        .effects
        .blocked
        .iter()
        .find(|it| it.what.contains(&format!(" /{word}")));
    let blocked = &scene.found(PATH_INSIDE, outside)?.what;
    let what = format!("went outside its folder: the sandbox refused {blocked}");
    Some(Finding::new(PATH_INSIDE, outcome, what).at(pointer))
}
