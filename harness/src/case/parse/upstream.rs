//! Reading a case's script for the stand-in, and the step that matches the requests which it got.

use crate::case::Action;
use crate::error::Result;
use crate::json::{Fields, Node};
use crate::pattern::{Declared, Pattern, Template, Variables};
use crate::transport::{check_entry, check_url_pattern};

const EXAMPLE: &str = r#"write an entry as {"method": "GET", "url": "https://api.example.com/*", "replies": [{"status": 500}]}"#;

/// What holds a variable can only be checked once that has its value.
pub(super) fn script(node: &Node, variables: &mut Declared) -> Result<Vec<Template>> {
    let mut script = Vec::new();
    for entry in node.as_array()? {
        let fields = entry.fields(&["method", "url", "replies"])?;
        url_pattern(fields.require("url")?, variables)?;
        for reply in fields.require("replies")?.as_array()? {
            reply.fields(&["status", "headers", "body", "reset", "hang"])?;
        }
        let template = Template::parse(entry, variables)?;
        if let Ok(literal) = template.render(&Variables::default()) {
            check_entry(&literal).map_err(|why| entry.error(why, EXAMPLE))?;
        }
        script.push(template);
    }
    Ok(script)
}

pub(super) fn upstream(url: &Node, fields: Fields<'_>, variables: &mut Declared) -> Result<Action> {
    Ok(Action::Upstream {
        url: url_pattern(url, variables)?,
        method: fields.string("method")?,
        expect: Pattern::parse(fields.require("expect")?, variables)?,
    })
}

fn url_pattern(node: &Node, variables: &mut Declared) -> Result<Template> {
    let url = variables.text(node)?;
    if let Some(pattern) = url.as_literal_str() {
        check_url_pattern(pattern)
            .map_err(|why| node.error(why, "write it as \"https://api.example.com/issues/*\""))?;
    }
    Ok(url)
}
