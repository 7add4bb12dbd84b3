//! Holding a generated call against its tool's schema.

use mcp_conform_probe::Validity;
use serde_json::Value;

use crate::json::schema::{self, Budget, Dialect, Outline, declared_dialect};

/// Each costs a pass over the schema, for every call.
const MOST_INVALID_KEYWORDS: usize = 30;

/// A wire rule reports a schema that is invalid. Hosts call such a tool all the same, so the rest of it counts.
pub(super) fn of(schema: &Value, value: &Value, budget: Budget) -> Validity {
    let mut validity = schema::validate(schema, value, budget);
    if matches!(validity, schema::Validity::Unusable(_)) {
        validity = schema::validate(&without_invalid_keywords(schema, budget), value, budget);
    }
    match validity {
        schema::Validity::Valid => Validity::Valid,
        schema::Validity::Invalid(mismatch) => Validity::Invalid(mismatch.message),
        schema::Validity::Unusable(why) => {
            Validity::Unknown(format!("its schema does not compile: {why}"))
        }
        schema::Validity::TooCostly(why) => Validity::Unknown(format!("its schema {why}")),
    }
}

fn without_invalid_keywords(schema: &Value, budget: Budget) -> Value {
    let dialect = declared_dialect(schema).flatten();
    let (dialect, mut schema) = (dialect.unwrap_or(&Dialect::all()[0]), schema.clone());
    for _ in 0..MOST_INVALID_KEYWORDS {
        let outline = Outline::of(&schema, budget).ok();
        let Some(mismatch) = outline.and_then(|it| dialect.mismatch(&it)) else {
            break;
        };
        let (parent, key) = mismatch.pointer.rsplit_once('/').unwrap_or_default();
        let Some(Value::Object(members)) = schema.pointer_mut(parent) else {
            break;
        };
        members.remove(&key.replace("~1", "/").replace("~0", "~"));
    }
    schema
}

#[test]
fn a_keyword_that_the_dialect_forbids_leaves_the_others_in_force() {
    use serde_json::json;
    let page = json!({"type": "integer", "minimum": 0, "exclusiveMinimum": true});
    let properties = json!({"pages": {"type": "array", "items": page}, "ratio": {"type": "float"}});
    for uri in [
        "http://json-schema.org/draft-07/schema#",
        "https://json-schema.org/draft/2020-12/schema",
    ] {
        let schema = json!({"$schema": uri, "properties": properties, "required": ["pages"]});
        let validity = |value| of(&schema, &value, Budget::default());
        assert_eq!(
            validity(json!({"pages": [1], "ratio": 0.5})),
            Validity::Valid
        );
        assert!(matches!(
            validity(json!({"pages": ["1"]})),
            Validity::Invalid(_)
        ));
        assert!(matches!(validity(json!({})), Validity::Invalid(_)));
    }
}
