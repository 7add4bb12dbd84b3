//! Building and applying JSON Schemas.

use jsonschema::Validator;
use serde_json::{Value, json};

pub fn object(properties: Value, required: &[&str]) -> Value {
    let mut schema = json!({ "type": "object", "properties": properties });
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema
}

pub fn string(description: &str) -> Value {
    json!({ "type": "string", "description": description })
}

pub fn compile(schema: &Value) -> Result<Validator, String> {
    jsonschema::options()
        .offline()
        .build(schema)
        .map_err(|error| error.to_string())
}

/// Names the first few places where `value` is wrong, without repeating what may be megabytes of it.
pub fn check(validator: &Validator, value: &Value) -> Result<(), String> {
    let describe = |error: jsonschema::ValidationError| {
        let place = error.instance_path().to_string();
        error
            .masked_with(place.strip_prefix('/').unwrap_or("the object"))
            .to_string()
    };
    let faults: Vec<_> = validator.iter_errors(value).take(5).map(describe).collect();
    if faults.is_empty() {
        Ok(())
    } else {
        Err(faults.join("; "))
    }
}
