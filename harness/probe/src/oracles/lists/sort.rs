//! A list that is sorted by a member is in the order of that member.

use super::*;

pub(super) fn check(asked: &Asked<'_>) -> Option<Finding> {
    let (member, items) = (asked.value.as_str()?, list(asked.reading)?.items);
    let values = || items.iter().filter_map(|item| item.get(member));
    // Collations differ on other text, but all agree on tracers.
    let texts = values()
        .filter_map(Value::as_str)
        .filter(|it| it.starts_with(tracer::STEM));
    let tracers: Vec<String> = texts.filter_map(tracer::first).collect();
    let numbers: Vec<f64> = values().filter_map(Value::as_f64).collect();
    ensure(tracers.len().max(numbers.len()) >= 3)?;
    asked
        .scene
        .judge(SORT, !is_monotonic(&tracers) || !is_monotonic(&numbers))?;
    // Something else may come first, such as being pinned. But then the order would still change with the argument.
    let is_same = |other: &&Outcome| list(other).is_some_and(|it| it.items == items);
    let other = asked.others(&[asked.name]).find(is_same)?;
    let what = format!(
        "is not in the order of `{member}`, and gave the same as {}",
        other.call.input()
    );
    let mut starts = (3..=tracers.len()).map(|length| &tracers[..length]);
    let unordered = starts.find(|it| !is_monotonic(it));
    let expect = unordered.map(|it| Expect::Without(format!("(?s){}", it.join(".*"))));
    asked.found(SORT, what, other, expect)
}

fn is_monotonic<T: PartialOrd>(values: &[T]) -> bool {
    values.is_sorted() || values.iter().rev().is_sorted()
}
