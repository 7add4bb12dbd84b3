//! Keeps the published schema in step with the loader, and the loader safe on any text.

use std::collections::BTreeSet;

use serde_json::Value;

use super::load::load_source;
use super::parse::{CASE_KEYS, COMMON_KEYS, STEP_KINDS};
use super::{Origin, Overrides, SCHEMA, Suite};
use crate::json::Source;
use crate::pattern::OPERATORS;

fn schema() -> Value {
    serde_json::from_str(SCHEMA).unwrap()
}

fn keys(object: &Value) -> BTreeSet<&str> {
    object["properties"]
        .as_object()
        .unwrap()
        .keys()
        .map(String::as_str)
        .collect()
}

#[test]
fn the_schema_has_the_keys_and_operators_of_the_loader() {
    let schema = schema();
    assert_eq!(keys(&schema), BTreeSet::from(CASE_KEYS));
    assert_eq!(
        keys(&schema["$defs"]["operator"]),
        BTreeSet::from(OPERATORS)
    );
    assert_eq!(
        schema["$defs"]["step"]["anyOf"].as_array().unwrap().len(),
        STEP_KINDS.len()
    );
    for kind in STEP_KINDS {
        let loader: BTreeSet<&str> = [&[kind.name], kind.keys, &COMMON_KEYS]
            .concat()
            .into_iter()
            .collect();
        assert_eq!(
            keys(&schema["$defs"][format!("{}Step", kind.name)]),
            loader,
            "{}",
            kind.name
        );
    }
}

#[test]
fn built_in_cases_fit_the_schema_and_explain_themselves() {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    let mut titles = BTreeSet::new();
    for suite in Suite::ALL {
        for case in suite.load(&Overrides::new(), |_| true).unwrap() {
            let file = serde_json::from_str(suite.text_of(&case.id).unwrap()).unwrap();
            assert!(
                validator.is_valid(&file),
                "{} does not fit the schema",
                case.id
            );
            assert!(case.hint.is_some(), "{} has no hint", case.id);
            assert!(
                titles.insert(case.title.clone()),
                "{} repeats a title",
                case.id
            );
        }
    }
}

fn built_in_files() -> Vec<Vec<u8>> {
    let files = |suite: Suite| {
        suite
            .load(&Overrides::new(), |_| true)
            .unwrap()
            .into_iter()
            .map(move |case| suite.text_of(&case.id).unwrap().into())
    };
    Suite::ALL.into_iter().flat_map(files).collect()
}

proptest::proptest! {
    #![proptest_config(crate::fuzz::config())]

    #[test]
    fn a_fuzzed_file_loads_or_is_refused_at_a_position(bytes in crate::fuzz::mutations(built_in_files())) {
        let source = Source::new("fuzzed.json", &String::from_utf8_lossy(&bytes));
        if let Err(error) = load_source(source, "fuzzed".to_owned(), Origin::BuiltIn(Suite::Core), &Overrides::new()) {
            proptest::prop_assert!(error.to_string().contains("fuzzed.json:"), "{error}");
        }
    }
}
