use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::json::{Node, Source};

fn node(value: &Value) -> Node {
    Node::parse(Source::new(
        "test.json",
        &serde_json::to_string_pretty(value).unwrap(),
    ))
    .unwrap()
}

fn with_x(x: &Value) -> (Declared, Variables) {
    let (mut declared, mut variables) = (Declared::default(), Variables::default());
    declared.declare("x");
    variables.set("x", x.clone());
    (declared, variables)
}

fn compare(pattern: &Value, actual: &Value, x: &Value) -> Comparison {
    let (mut declared, variables) = with_x(x);
    Pattern::parse(&node(pattern), &mut declared)
        .unwrap()
        .compare(Some(actual), "", &variables)
        .unwrap()
}

fn holds(pattern: &Value, actual: &Value) -> bool {
    compare(pattern, actual, &Value::Null).holds()
}

#[test]
fn each_operator_accepts_one_value_and_refuses_another() {
    for (pattern, accepted, refused) in [
        (
            json!({"a": {"b": 1}}),
            json!({"a": {"b": 1.0, "c": 2}}),
            json!({"a": {"c": 2}}),
        ),
        (json!({}), json!({"a": 1}), json!([])),
        (json!([1, 2]), json!([1, 2]), json!([1, 2, 3])),
        (json!({"a": null}), json!({"a": null}), json!({})),
        (
            json!({"$ref": "#"}),
            json!({"$ref": "#"}),
            json!({"$ref": "x"}),
        ),
        (
            json!({"a": {"$$absent": true}}),
            json!({}),
            json!({"a": null}),
        ),
        (
            json!({"a": {"$$optional": 1}}),
            json!({}),
            json!({"a": null}),
        ),
        (json!({"$$type": "integer"}), json!(2.0), json!(2.5)),
        (json!({"$$type": ["null", "string"]}), json!(null), json!(0)),
        (json!({"$$regex": "b+"}), json!("abba"), json!(["b"])),
        (
            json!({"$$schema": {"required": ["a"]}}),
            json!({"a": 1}),
            json!({}),
        ),
        (
            json!({"$$version": ">=3.4.0"}),
            json!("3.10.0"),
            json!("3.4.0rc1"),
        ),
        (json!({"$$gt": 1}), json!(1.5), json!(1)),
        (json!({"$$gte": 1}), json!(1), json!("1")),
        (json!({"$$lt": 1}), json!(0), json!(1)),
        (json!({"$$lte": 1}), json!(1), json!(2)),
        (json!({"$$length": 2}), json!("é😀"), json!([1])),
        (
            json!({"$$contains": [{"$$type": "number"}, 1]}),
            json!([1, 2, "x"]),
            json!([1, "x"]),
        ),
        (
            json!({"$$unordered": [{}, {"a": 1}]}),
            json!([{"a": 1}, {}]),
            json!([{"a": 1}, {}, {}]),
        ),
        (json!({"$$each": {"$$gt": 0}}), json!([1, 2]), json!([1, 0])),
        (json!({"$$anyOf": [1, 2]}), json!(2), json!(3)),
        (
            json!({"$$allOf": [{"$$gt": 1}, {"$$lt": 3}]}),
            json!(2),
            json!(3),
        ),
        (json!({"a": {"$$not": true}}), json!({}), json!({"a": true})),
        (
            json!({"$$exact": {"$$gt": 1}}),
            json!({"$$gt": 1}),
            json!({"$$gt": 1, "b": 2}),
        ),
        (
            json!({"$$json": {"a": 1}}),
            json!("{\"a\": 1}"),
            json!("{a: 1}"),
        ),
        (
            json!({"a": {"$$capture": "y"}}),
            json!({"a": null}),
            json!({}),
        ),
        (json!("$${x}"), json!("${x}"), json!(null)),
    ] {
        assert!(holds(&pattern, &accepted), "{pattern} accepts {accepted}");
        assert!(!holds(&pattern, &refused), "{pattern} refuses {refused}");
    }
}

#[test]
fn every_differing_place_is_reported_with_its_line() {
    let comparison = compare(
        &json!({"a/b": 1, "c": [true], "d": 3}),
        &json!({"a/b": 2, "c": [false], "d": 3}),
        &Value::Null,
    );
    let places: Vec<_> = comparison
        .differences
        .iter()
        .map(|place| (place.pointer.as_str(), place.line, place.actual.as_str()))
        .collect();
    assert_eq!(
        places,
        [("/a~1b", Some(2), "2"), ("/c/0", Some(4), "false")]
    );
}

#[test]
fn captures_come_from_the_branch_and_the_elements_that_matched() {
    let captured =
        |pattern: Value, actual: Value| compare(&pattern, &actual, &Value::Null).captures;
    let y = |value: Value| vec![("y".to_owned(), crate::json::Packed::new(&value))];
    let take = json!({"$$capture": "y"});
    assert_eq!(
        captured(
            json!({"$$anyOf": [{"a": take, "z": 0}, {"b": take}]}),
            json!({"a": 1, "b": 2})
        ),
        y(json!(2))
    );
    assert_eq!(
        captured(json!({"$$contains": [take, 1]}), json!([1, 2])),
        y(json!(2))
    );
    assert_eq!(
        captured(json!({"$$each": {"n": take}}), json!([{"n": 1}, {"n": 2}])),
        y(json!([1, 2]))
    );
}

#[test]
fn a_variable_without_a_value_is_an_error_even_under_not() {
    let (mut declared, variables) = with_x(&json!({}));
    let pattern = Pattern::parse(&node(&json!({"$$not": "${x.gone}"})), &mut declared).unwrap();
    assert_eq!(
        pattern
            .compare(Some(&json!(1)), "", &variables)
            .unwrap_err()
            .to_string(),
        "`${x.gone}` has no value here"
    );
}

#[test]
fn a_long_string_is_shown_where_it_differs() {
    let long = "x".repeat(500);
    let comparison = compare(
        &json!(format!("{long}left")),
        &json!(format!("{long}right")),
        &Value::Null,
    );
    assert!(comparison.differences[0].actual.ends_with("xright\""));
}

fn values(text: &'static str) -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-2i64..3).prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    scalar.prop_recursive(3, 16, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(text, inner, 0..4)
                .prop_map(|members| members.into_iter().collect()),
        ]
    })
}

const PLAIN: &str = "[ab~/é]{0,2}";
const TRICKY: &str = r"(\$\$gt|\$\$absent|\$\{x\}|\.\*|a){1,2}";

proptest! {
    #![proptest_config(crate::fuzz::config())]

    #[test]
    fn a_value_matches_itself_and_not_inverts(pattern in values(PLAIN), other in values(PLAIN)) {
        prop_assert!(holds(&pattern, &pattern));
        prop_assert_ne!(holds(&json!({"$$not": pattern}), &other), holds(&pattern, &other));
    }

    #[test]
    fn a_substituted_value_matches_only_its_equal(x in values(TRICKY), other in values(TRICKY)) {
        let pattern = json!("${x}");
        prop_assert!(compare(&pattern, &x, &x).holds());
        prop_assert_eq!(compare(&pattern, &other, &x).holds(), x == other);
    }

    #[test]
    fn order_never_matters_to_unordered(items in prop::collection::vec(values(PLAIN), 0..6), turn in 0usize..6) {
        let mut turned = items.clone();
        turned.rotate_left(turn % items.len().max(1));
        let (patterns, literals) = (json!({"$$unordered": items}), json!({"$$unordered": "${x}"}));
        prop_assert!(holds(&patterns, &json!(turned)));
        prop_assert!(compare(&literals, &json!(turned), &json!(items)).holds());
        turned.push(Value::Null);
        prop_assert!(!holds(&patterns, &json!(turned)));
        prop_assert!(!compare(&literals, &json!(turned), &json!(items)).holds());
    }

    #[test]
    fn escaped_text_renders_as_itself(text in r"[${}xé]{0,10}") {
        let (mut declared, variables) = with_x(&json!("substituted"));
        let template = Template::parse(&node(&json!(text.replace("${", "$${"))), &mut declared).unwrap();
        prop_assert_eq!(template.render_text(&variables).unwrap(), text);
    }

    #[test]
    fn a_variable_in_a_regex_is_literal(text in r"[a.*(\[\\]{1,6}") {
        let pattern = json!({"$$regex": "^${x}$"});
        prop_assert!(compare(&pattern, &json!(text), &json!(text)).holds());
        prop_assert!(!compare(&pattern, &json!("b"), &json!(text)).holds());
    }

    #[test]
    fn versions_order_as_their_numbers_do(left in any::<[u8; 3]>(), right in any::<[u8; 3]>()) {
        let spell = |[major, minor, patch]: [u8; 3]| format!("{major}.{minor}.{patch}");
        let floor: VersionRequirement = format!(">={}", spell(right)).parse().unwrap();
        prop_assert_eq!(floor.matches(&spell(left)), left >= right);
        prop_assert_eq!(floor.matches(&(spell(left) + "rc1")), left > right);
    }

    #[test]
    fn a_version_meets_itself(text in "[v01.a+é-]{1,8}") {
        if let Ok(requirement) = text.parse::<VersionRequirement>() {
            prop_assert!(requirement.matches(&text));
        }
    }
}
