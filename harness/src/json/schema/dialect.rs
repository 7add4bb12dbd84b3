//! The dialects of JSON Schema, and whether a schema is valid in one.

use std::sync::OnceLock;

use jsonschema::meta::MetaValidator;
use jsonschema::{Draft, Validator};
use serde_json::{Value, json};

use super::{Mismatch, Outline, describe};

/// A published dialect of JSON Schema.
pub(crate) struct Dialect {
    pub name: &'static str,
    draft: Draft,
    uri: &'static str,
    /// The crate's meta-schema: ready at little cost, but up to draft-07 it asserts `format`.
    strict: fn() -> MetaValidator<'static>,
    /// Leaves `format` alone, since a pattern only SHOULD be an ECMA-262 regex.
    lenient: OnceLock<Validator>,
}

static DIALECTS: [Dialect; 5] = [
    Dialect::new(
        "2020-12",
        Draft::Draft202012,
        "https://json-schema.org/draft/2020-12/schema",
        jsonschema::draft202012::meta::validator,
    ),
    Dialect::new(
        "draft-07",
        Draft::Draft7,
        "http://json-schema.org/draft-07/schema#",
        jsonschema::draft7::meta::validator,
    ),
    Dialect::new(
        "2019-09",
        Draft::Draft201909,
        "https://json-schema.org/draft/2019-09/schema",
        jsonschema::draft201909::meta::validator,
    ),
    Dialect::new(
        "draft-06",
        Draft::Draft6,
        "http://json-schema.org/draft-06/schema#",
        jsonschema::draft6::meta::validator,
    ),
    Dialect::new(
        "draft-04",
        Draft::Draft4,
        "http://json-schema.org/draft-04/schema#",
        jsonschema::draft4::meta::validator,
    ),
];

/// What `$schema` says: `None` if nothing, `Some(None)` if it names a dialect unknown here.
pub(crate) fn declared_dialect(schema: &Value) -> Option<Option<&'static Dialect>> {
    let uri = schema["$schema"].as_str()?;
    // `json-schema.org/schema` has meant each dialect in turn.
    let draft = uri.contains("/draft").then(|| Draft::from_schema_uri(uri));
    Some(DIALECTS.iter().find(|dialect| Some(dialect.draft) == draft))
}

impl Dialect {
    const fn new(
        name: &'static str,
        draft: Draft,
        uri: &'static str,
        strict: fn() -> MetaValidator<'static>,
    ) -> Self {
        Self {
            name,
            draft,
            uri,
            strict,
            lenient: OnceLock::new(),
        }
    }

    /// Every known dialect, the default first.
    pub(crate) fn all() -> &'static [Self] {
        &DIALECTS
    }

    /// A place where the schema breaks this dialect's meta-schema.
    pub(crate) fn mismatch(&self, outline: &Outline<'_>) -> Option<Mismatch> {
        let mut culprit = outline.root();
        if (self.strict)().is_valid(culprit.value) {
            return None;
        }
        let meta = self.lenient.get_or_init(|| {
            jsonschema::options()
                .offline()
                .with_draft(self.draft)
                .should_validate_formats(false)
                .build(&json!({ "$ref": self.uri }))
                .expect("the crate carries the meta-schema of each dialect")
        });
        if meta.is_valid(culprit.value) {
            return None;
        }
        // The innermost invalid subschema gives an exact message, and a cheap one.
        while let Some(child) = outline
            .children(culprit)
            .find(|child| child.value.is_object() && !meta.is_valid(child.value))
        {
            culprit = child;
        }
        let error = meta.validate(culprit.value).err()?;
        Some(Mismatch {
            pointer: format!("{}{}", outline.pointer(culprit), error.instance_path()),
            message: describe(&error).replace(
                "is not valid under any of the schemas listed in the 'anyOf' keyword",
                "is not a value that this keyword takes",
            ),
        })
    }
}
