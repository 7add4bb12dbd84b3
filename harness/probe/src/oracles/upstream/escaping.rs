//! An argument that goes into a URL is escaped, so that it cannot choose another endpoint or add a parameter.

use std::collections::HashMap;

use super::*;

expressions! {
    /// The value that is sent. In a path its `..` removes the first word, and in a path or a query its last word
    /// becomes a parameter.
    ODD = r"^(?<removed>probe\w{5})/\.\./(?<kept>probe\w{5})\?a&(?<parameter>probe\w{5})=1#b$";
}

/// The arguments of one tool that are tried.
const MOST_ARGUMENTS: usize = 4;

/// Tries the optional texts of a tool that reads, which has no body to put them in.
pub(super) async fn try_options(walk: &mut Walk<'_>, tool: &Rc<Operation>) -> Flow {
    require(walk.of(tool).request.iter().any(|it| it.method == "GET"))?;
    let recipe = walk.recipe(tool);
    let mut options = json::leaves(&recipe.full);
    options
        .retain(|(at, it)| tracer::is_in(it) && !json::plain(it).contains('/') && !recipe.has(at));
    try_each(walk, tool, options.into_iter().map(|it| it.0).collect()).await
}

pub(super) async fn try_each(
    walk: &mut Walk<'_>,
    tool: &Rc<Operation>,
    mut places: Vec<String>,
) -> Flow {
    // Such an argument is meant to shape the URL.
    let is_part = |name: String| {
        [names::HOST, names::PATH, names::ROUTE]
            .iter()
            .any(|it| it.fit(&name))
    };
    places.retain(|pointer| !is_part(json::name_at(pointer)));
    let known = walk.findings.repros.len();
    for pointer in places.iter().take(MOST_ARGUMENTS) {
        // The tool builds its whole path or its whole query in one way, so one argument shows it.
        require(walk.findings.repros.len() == known)?;
        let [removed, kept, parameter] = [0, 1, 2].map(tracer::numbered);
        let mut value = Value::from(format!("{removed}/../{kept}?a&{parameter}=1#b"));
        walk.run.chance.renew(&mut value, &mut HashMap::new());
        tolerate(walk.try_out(tool, &Variant::set(pointer, value)).await)?;
    }
    Ok(())
}

pub(super) fn check(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let (pointer, value) = outcome.call.only_change()?;
    let words = ODD.captures(value.as_str()?)?;
    let (removed, kept, parameter) = (&words["removed"], &words["kept"], &words["parameter"]);
    let request = outcome.upstream.iter().find(|it| it.url.contains(kept))?;
    let has_parameter = request.parameters.iter().any(|name| name == parameter);
    // The client may have replaced the query with its own.
    let has_moved = request.path.split('/').any(|it| it == kept) && !request.url.contains(removed);
    scene.judge(ARGUMENT_ESCAPED, has_parameter || has_moved)?;
    let url = has_parameter.then(|| format!("*?{parameter}=*"));
    let none = Expect::Requests(
        request.method.clone(),
        url.unwrap_or(request.pattern()),
        json!([]),
    );
    let what = format!(
        "put `{pointer}` into its URL unescaped, and so sent {}",
        request.describe()
    );
    let finding = Finding::new(ARGUMENT_ESCAPED, outcome, what);
    Some(finding.at(pointer).expecting(outcome, none))
}
