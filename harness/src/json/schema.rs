//! Compiling JSON Schemas that come from servers and from case files.

use jsonschema::Validator;
use serde_json::Value;

/// Compiles a schema in the dialect it declares, 2020-12 by default. Nothing is ever fetched.
pub(crate) fn compile(schema: &Value) -> Result<Validator, String> {
    jsonschema::options()
        .offline()
        .build(schema)
        .map_err(|error| error.to_string())
}
