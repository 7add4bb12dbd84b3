//! A list that is sorted by a member is in the order of that member.

use super::*;

pub(super) fn check(asked: &Asked<'_>) -> Option<Finding> {
    let (member, reading) = (asked.value.as_str()?, asked.reading);
    // Collations differ on other text, but all agree on text that starts with a tracer.
    let starts_it = |tracer: &String| {
        let written = asked.scene.model.written.get(tracer);
        written
            .is_some_and(|it| json::name_at(&it.pointer) == member && it.text.starts_with(tracer))
    };
    let items = list(reading).map(|it| it.items);
    let values = || items.iter().flatten().filter_map(|item| item.get(member));
    let text = items
        .as_ref()
        .map(|_| values().map(json::plain).collect::<String>());
    let (text, mut seen) = (text.unwrap_or(reading.reply.text.clone()), BTreeSet::new());
    let tracers: Vec<String> = tracer::in_order(&text)
        .filter(|it| starts_it(it) && seen.insert(it.clone()))
        .collect();
    let numbers: Vec<f64> = values().filter_map(Value::as_f64).collect();
    ensure(tracers.len().max(numbers.len()) >= 3)?;
    asked
        .scene
        .judge(SORT, !is_monotonic(&tracers) || !is_monotonic(&numbers))?;
    // Something else may come first, such as being pinned. But then the order would still change with the argument.
    let is_same = |other: &&Outcome| match &items {
        Some(items) => list(other).is_some_and(|it| it.items == *items),
        None => other.reply.text == reading.reply.text,
    };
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
