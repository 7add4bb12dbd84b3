//! What a host passes to a package of `server.json`, for a user who fills in only what is required.

use serde_json::Value;

use crate::json::elements;
use crate::{text, transport};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Declared {
    /// Of every variable, whether or not it gets a value.
    pub names: Vec<String>,
    pub env: Vec<(String, String)>,
    pub arguments: Vec<String>,
    /// The same, without the options that only have a default.
    pub needed_arguments: Vec<String>,
    pub made_up_variables: Vec<String>,
    pub made_up_arguments: Vec<String>,
}

impl Declared {
    /// `is_given` says whether the user has a value for a variable.
    pub(super) fn of(entry: &Value, is_given: impl Fn(&str) -> bool) -> Self {
        let mut declared = Self::default();
        for variable in elements(&entry["environmentVariables"]) {
            let Some(name) = variable["name"].as_str() else {
                continue;
            };
            declared.names.push(name.to_owned());
            if !is_given(name) {
                let value = value_of(name, variable, &mut declared.made_up_variables);
                declared
                    .env
                    .extend(value.map(|value| (name.to_owned(), value)));
            }
        }
        for argument in elements(&entry["packageArguments"]) {
            let flag = argument["name"]
                .as_str()
                .filter(|_| argument["type"] == "named");
            let name = flag
                .or(argument["valueHint"].as_str())
                .unwrap_or("an argument");
            let Some(value) = value_of(name, argument, &mut declared.made_up_arguments) else {
                continue;
            };
            let is_switch = flag.is_some() && (argument["format"] == "boolean" || value.is_empty());
            if is_switch && value == "false" {
                continue;
            }
            let words = flag
                .map(str::to_owned)
                .into_iter()
                .chain((!is_switch).then_some(value));
            if flag.is_none() || argument["isRequired"] == true || argument["value"].is_string() {
                declared.needed_arguments.extend(words.clone());
            }
            declared.arguments.extend(words);
        }
        declared
    }
}

/// `None` for an input that a user may leave empty. Its name is added to `made_up` if its value is.
fn value_of(name: &str, input: &Value, made_up: &mut Vec<String>) -> Option<String> {
    if let Some(template) = input["value"].as_str() {
        let mut value = template.to_owned();
        for (name, variable) in input["variables"].as_object().into_iter().flatten() {
            let filling = value_of(name, variable, made_up)
                .unwrap_or_else(|| make_up(name, variable, made_up));
            value = value.replace(&format!("{{{name}}}"), &filling);
        }
        return Some(value);
    }
    match &input["default"] {
        Value::String(default) if !default.is_empty() => Some(default.clone()),
        default @ (Value::Bool(_) | Value::Number(_)) => Some(default.to_string()),
        _ => (input["isRequired"] == true).then(|| make_up(name, input, made_up)),
    }
}

fn make_up(name: &str, input: &Value, made_up: &mut Vec<String>) -> String {
    made_up.push(name.to_owned());
    if let Some(choice) = input["choices"][0].as_str() {
        return choice.to_owned();
    }
    let is_folder =
        ["dir", "directory", "folder", "path", "root"].contains(&&*text::last_word(name));
    let as_variable = name
        .trim_start_matches('-')
        .replace('-', "_")
        .to_uppercase();
    match input["format"].as_str() {
        Some("number") => "1".to_owned(),
        Some("boolean") => "true".to_owned(),
        format if is_folder || format == Some("filepath") => "${tmp}".to_owned(),
        _ => transport::made_up(&as_variable).unwrap_or_else(|| "example".to_owned()),
    }
}

#[test]
fn only_what_is_fixed_required_or_has_a_default_is_passed() {
    let entry = serde_json::json!({
        "environmentVariables": [
            {"name": "TEA_URL", "isRequired": true},
            {"name": "TEA_KEY", "isRequired": true},
            {"name": "TEA_LOG"},
            {"name": "TEA_CUPS", "default": "2"},
        ],
        "packageArguments": [
            {"type": "positional", "value": "serve"},
            {"type": "named", "name": "--port"},
            {"type": "named", "name": "--debug", "format": "boolean", "default": "false"},
            {"type": "named", "name": "--stdio", "format": "boolean", "value": "true"},
            {"type": "named", "name": "--db", "value": "{dir}/a.db", "variables": {"dir": {}}},
        ],
    });
    let declared = Declared::of(&entry, |name| name == "TEA_KEY");
    let env: Vec<_> = declared
        .env
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    assert_eq!(env, ["TEA_URL=https://tea.example.com", "TEA_CUPS=2"]);
    assert_eq!(
        declared.arguments,
        ["serve", "--stdio", "--db", "${tmp}/a.db"]
    );
    assert_eq!(
        [declared.made_up_variables, declared.made_up_arguments],
        [["TEA_URL"], ["dir"]]
    );
}
