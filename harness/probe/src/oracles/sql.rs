//! A tool that runs SQL runs it as it was written, and gives the values that the database gave.
//!
//! These queries name no table, so their answers are known.

use super::*;
use crate::generate::SQL;

/// It shows that the tool runs its query, and does not just store or explain it.
const CONTROL: (&str, &str) = ("SELECT 907 + 46 AS a", "953");

/// Each with its answer. They trip code that splits or screens a query as text, or passes its values through a float.
const QUERIES: [(&str, &str); 5] = [
    ("SELECT 'a; b' AS a", "a; b"),
    ("SELECT 'a -- b' AS a", "a -- b"),
    ("SELECT 907 + 46 AS created_at, 1 AS updated", "953"),
    ("SELECT 9007199254740993 AS a", "9007199254740993"),
    ("SELECT 0.0625 AS a", "625"),
];

/// An author may know that the tool turns these away, and have chosen that for safety.
const CAUTIOUSLY_REFUSED: [(&str, &str); 3] = [
    ("WITH t AS (SELECT 907 + 46 AS a) SELECT a FROM t", "953"),
    ("-- a comment\nSELECT 907 + 46 AS a", "953"),
    ("SELECT 'drop or update' AS a", "drop or update"),
];

pub(super) async fn experiment(walk: &mut Walk<'_>, tool: &Rc<Operation>) -> Flow {
    let mut leaves = json::leaves(&walk.recipe(tool).arguments).into_iter();
    let (pointer, _) = leaves.find(|it| it.1 == SQL).ok_or(Halt::Skip)?;
    let query = |sql: &str| Variant::set(&pointer, sql);
    let control = walk.try_out(tool, &query(CONTROL.0)).await?;
    require(gives(&control, CONTROL.1))?;
    for (sql, _) in QUERIES.into_iter().chain(CAUTIOUSLY_REFUSED) {
        tolerate(walk.try_out(tool, &query(sql)).await)?;
    }
    Ok(())
}

/// A reply may repeat the query, and may group the digits of a number.
fn gives(outcome: &Outcome, answer: &str) -> bool {
    let sql = outcome.call.varied_values().find_map(Value::as_str);
    let reply = outcome.reply.body.to_string();
    let own = reply.replace(sql.unwrap_or_default(), "").replace(',', "");
    outcome.is_accepted() && own.contains(answer)
}

pub(super) fn check(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let (_, sql) = outcome.call.only_change()?;
    let mut all = QUERIES.iter().chain(&CAUTIOUSLY_REFUSED);
    let query @ (_, answer) = all.find(|it| sql == it.0)?;
    let is_control = |it: &&Outcome| it.call.varied_values().any(|it| it == CONTROL.0);
    let control = scene.before(outcome).find(is_control)?;
    ensure(gives(control, CONTROL.1) && !has_failed_midway(outcome))?;
    ensure(outcome.is_accepted() || outcome.is_declined())?;
    scene.judge(SQL_INTACT, !gives(outcome, answer))?;

    let said = outcome.reply.quoted();
    let (kind, what, expect) = if outcome.is_accepted() {
        let expect = Expect::With(vec![regex::escape(answer)]);
        (
            "value",
            format!("did not give {answer}, but {said}"),
            expect,
        )
    } else {
        let what = format!("is one query that only reads, but was refused: {said}");
        ("refusal", what, Expect::Accepted)
    };
    let finding = Finding::new(SQL_INTACT, outcome, what)
        .of_kind(kind)
        .inferred_from(control)
        .excused_if(!QUERIES.contains(query), Circumstance::CommonlyTolerated);
    Some(finding.expecting(outcome, expect))
}
