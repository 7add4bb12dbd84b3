//! A value that is written as models write it does what was meant, or is refused.

use super::*;

/// Each form has to give its own result this often, in turns, so that no dice or clock can feign it.
const TURNS: usize = 4;

/// The call as it was meant.
fn meant(loose: &Call) -> Option<Call> {
    let Aim::Loose(meant) = &loose.aim else {
        return None;
    };
    let mut call = loose.clone();
    json::set(&mut call.arguments, &loose.varied[0], meant.clone());
    (call.aim, call.misfit) = (Aim::Valid, None);
    Some(call)
}

/// Follows an accepted read.
pub(crate) async fn compare(walk: &mut Walk<'_>, loose: &Outcome) -> Flow {
    let meant = meant(&loose.call).ok_or(Halt::Skip)?;
    require(walk.is_view(loose.operation()))?;
    for _ in 0..TURNS {
        let clean = walk.call(meant.clone()).await?;
        walk.run.checked.get_mut().insert(LOOSE_ARGUMENTS);
        require(clean.facts() != loose.facts())?;
        walk.call(loose.call.clone()).await?;
    }
    Ok(())
}

pub(super) fn check(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let (call, model) = (&outcome.call, scene.model);
    let meant = meant(call).filter(|_| outcome.is_accepted() && !outcome.reply.is_private())?;
    let results = |call: &Call| -> Vec<&Outcome> {
        let alike = scene.alike(outcome).filter(|it| it.id <= outcome.id);
        alike
            .filter(|it| it.call.is_like(call))
            .take(TURNS)
            .collect()
    };
    let (loose, clean) = (results(call), results(&meant));
    ensure(loose.len() == TURNS && clean.len() == TURNS)?;
    let (pointer, value) = call.only_change()?;
    let (name, noise) = (
        json::name_at(pointer),
        &scene.catalog.of(&call.operation).noise,
    );
    let mut changes = clean[0].facts().changes(outcome.facts());
    for all in [&loose, &clean] {
        changes.retain(|fact| {
            all.iter()
                .all(|it| it.facts().get(fact) == all[0].facts().get(fact))
        });
    }
    // A result may repeat the argument as it was written.
    changes.retain(|it| !it.field.contains(&name) && !it.item.contains(&name));
    let fact = changes.iter().find(|it| !noise.contains(&it.field))?;
    let (input, change) = (
        meant.input(),
        clean[0].facts().describe(outcome.facts(), fact),
    );
    let what = format!("is accepted, but does not do what {input} does: {change}");
    // It differs from another call only by what the store holds.
    let records = &model.records_in(clean[0]) | &model.records_in(outcome);
    let finding = Finding::new(LOOSE_ARGUMENTS, outcome, what)
        .at(pointer)
        .inferred_from(clean[0])
        .needing(loose.iter().chain(&clean).map(|it| it.id))
        .needing(records.into_iter().take(20))
        .excused_if(
            call.fits_schema() || value == "",
            Circumstance::MeaningfulValue,
        );
    if noise.is_empty() && clean.iter().all(|it| it.reply.text == clean[0].reply.text) {
        return Some(finding.expecting(outcome, Expect::SameAs(clean[0].id)));
    }
    Some(finding)
}
