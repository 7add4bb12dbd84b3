//! What a well-formed sampling request may ask for.

use std::collections::HashSet;

use serde_json::Value;

use super::place::Place;
use super::shape::Judge;
use crate::json::brief;
use crate::json::elements;
use crate::protocol::declares;
use crate::rules::Rule;

rules! {
    TOOLS_DECLARED = Rule::specified(
        "sampling/tools-need-capability",
        "Sampling offers tools only to a client that declared `sampling.tools`",
        "Check for `sampling.tools`, not just `sampling`, before sending `tools` or `toolChoice`.",
    );
    NO_CONTEXT = Rule::specified(
        "sampling/include-context-avoided",
        "Sampling does not ask for the context of servers",
        "Those values are deprecated. Leave `includeContext` out, and put what the model needs in the messages.",
    );
    RESULTS_UNMIXED = Rule::specified(
        "sampling/tool-results-unmixed",
        "A message with tool results holds nothing else",
        "Model APIs give tool results a role of their own. Move the other content to a later message.",
    );
    USES_ANSWERED = Rule::specified(
        "sampling/tool-uses-answered",
        "Each tool use is answered in the next message",
        "Follow the assistant's message with one user message that has a `tool_result` for every `tool_use`, failed ones included.",
    );
}

fn blocks(message: &Value) -> &[Value] {
    match &message["content"] {
        Value::Array(blocks) => blocks,
        block => std::slice::from_ref(block),
    }
}

fn of_type<'a>(message: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    blocks(message)
        .iter()
        .filter(move |block| block["type"] == kind)
}

/// `client` is the client's capabilities, if it declared sampling at all.
pub(super) fn request(
    judge: &mut Judge<'_>,
    params: &Value,
    client: Option<&Value>,
    at: &Place<'_>,
) {
    if let Some(client) = client {
        let used = ["tools", "toolChoice"]
            .into_iter()
            .find(|key| !params[key].is_null());
        judge.check(
            &TOOLS_DECLARED,
            used.is_none() || declares(client, "sampling.tools"),
            || {
                at.member(used.unwrap_or_default())
                    .field_violation("was sent to a client without `sampling.tools`")
            },
        );
    }
    let context = &params["includeContext"];
    judge.check(
        &NO_CONTEXT,
        context != "thisServer" && context != "allServers",
        || {
            at.member("includeContext")
                .field_violation(format!("is {context}"))
        },
    );
    let messages = elements(&params["messages"]);
    let at = at.member("messages");
    for (index, message) in messages.iter().enumerate() {
        let at = at.index(index);
        let results = of_type(message, "tool_result").count();
        if results > 0 {
            judge.check(&RESULTS_UNMIXED, results == blocks(message).len(), || {
                at.field_violation("mixes tool results with other content")
            });
        }
        let next = messages
            .get(index + 1)
            .filter(|next| next["role"] == "user");
        let answers = next
            .into_iter()
            .flat_map(|next| of_type(next, "tool_result"));
        let answered: HashSet<Option<&str>> =
            answers.map(|result| result["toolUseId"].as_str()).collect();
        // A missing id on either side has been blamed on the shape.
        for id in of_type(message, "tool_use").filter_map(|tool_use| tool_use["id"].as_str()) {
            judge.check(
                &USES_ANSWERED,
                answered.contains(&Some(id)) || answered.contains(&None),
                || {
                    at.field_violation(format!(
                        "has the tool use {}, which the next message does not answer",
                        brief(&id.into())
                    ))
                },
            );
        }
    }
}
