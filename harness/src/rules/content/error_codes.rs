//! What a well-formed error says.

use serde_json::Value;

use super::place::Place;
use crate::json::brief;
use crate::json::elements;
use crate::protocol::{TransportKind, meta};
use crate::rules::{Notes, Request, Rule};

const RESERVED_TITLE: &str = "Codes of the server's own stay out of JSON-RPC's reserved range";
const RESERVED_HINT: &str =
    "Use a standard code such as -32602 or -32603, or one outside -32768 to -32000.";

rules! {
    MESSAGE_BRIEF = Rule::specified(
        "jsonrpc/error-message-brief",
        "An error's message is one short sentence",
        "A stack trace or a validator's report is passed on as the message. Sum it up in a line, and put the rest in `data`.",
    );
    RESERVED_UNUSED = Rule::specified("jsonrpc/reserved-codes-unused", RESERVED_TITLE, RESERVED_HINT);
    APPLICATION_CODES = Rule::specified("errors/application-codes-outside-reserved", RESERVED_TITLE, RESERVED_HINT);
    UNDEFINED_RESERVED = Rule::specified(
        "errors/no-undefined-reserved-code",
        "Codes from -32099 to -32020 are left to the specification",
        RESERVED_HINT,
    );
    KEEP_MEANING = Rule::specified(
        "errors/defined-codes-keep-meaning",
        "Codes -32020 to -32022 mean only what the specification says",
        "A code of the server's own collides with one that MCP has since defined. Move it outside -32768 to -32000.",
    );
    RETIRED = Rule::specified(
        "errors/no-retired-codes",
        "The retired codes -32002 and -32042 are not sent",
        "A handler from before 2026-07-28 is still in use. Answer a missing resource with -32602, and ask for a URL elicitation with an `input_required` result.",
    );
    LEGACY_RANGE = Rule::specified(
        "errors/avoid-legacy-range",
        "Codes from -32019 to -32000 are avoided",
        RESERVED_HINT,
    );
}

pub(super) fn message(error: &Value, request: Option<&Request>, at: &Place<'_>, notes: &mut Notes) {
    const LONG: usize = 1000;
    let text = error["message"].as_str().unwrap_or_default().trim();
    let lines = text.lines().count();
    // A message may quote a long request.
    let rambles = text.len() > LONG && request.is_some_and(|r| r.frame.text.len() < LONG);
    notes.check(&MESSAGE_BRIEF, lines <= 1 && !rambles, || {
        let size = match lines {
            1 => format!("{} bytes", text.len()),
            _ => format!("{lines} lines"),
        };
        let quoted = brief(&error["message"]);
        at.member("message")
            .violation(format!("the error's message runs to {size}: {quoted}"))
    });
}

/// `closing` excuses the code with which SDKs fail the work in flight at shutdown.
pub(super) fn code(
    error: &Value,
    request: &Request,
    closing: bool,
    at: &Place<'_>,
    notes: &mut Notes,
) {
    let code = error["code"].as_f64().unwrap_or_default() as i64;
    let at = at.member("code");
    let violation = |fault: &str| {
        at.violation(format!(
            "`{}` failed with code {code}, {fault}",
            request.method
        ))
    };
    let is_standard = matches!(code, -32700 | -32603..=-32600);
    let is_reserved = (-32768..=-32100).contains(&code) && !is_standard;
    for rule in [&RESERVED_UNUSED, &APPLICATION_CODES] {
        notes.check(rule, !is_reserved, || {
            violation("which JSON-RPC reserves and does not define")
        });
    }
    notes.check(
        &UNDEFINED_RESERVED,
        !(-32099..=-32023).contains(&code) || code == -32042,
        || violation("which MCP reserves and does not define"),
    );
    let is_retired = matches!(code, -32002 | -32042);
    notes.check(&RETIRED, !is_retired, || violation("which is retired"));
    if !closing {
        notes.check(
            &LEGACY_RANGE,
            is_retired || !(-32019..=-32000).contains(&code),
            || violation("which is in the legacy range"),
        );
    }
    let request_meta = &request.params["_meta"];
    let data = &error["data"];
    let (holds, fault) = match code {
        // Over HTTP the headers are not seen here.
        -32020 if notes.transport == TransportKind::Stdio => (
            false,
            "which means a header mismatch, but stdio has no headers",
        ),
        -32021 => (
            lacks(
                &request_meta[meta::CLIENT_CAPABILITIES],
                &data["requiredCapabilities"],
            ),
            "but `data.requiredCapabilities` names no capability that the request lacked",
        ),
        -32022 => {
            let version = &request_meta[meta::PROTOCOL_VERSION];
            let is_refused =
                data["supported"].is_array() && !elements(&data["supported"]).contains(version);
            (
                *version != notes.revision.as_str() || is_refused,
                "which means an unsupported version, but `data.supported` does not rule out the one requested",
            )
        }
        _ => return,
    };
    notes.check(&KEEP_MEANING, holds, || violation(fault));
}

/// Whether `wanted` names anything that `declared` does not have.
fn lacks(declared: &Value, wanted: &Value) -> bool {
    let mut wanted = wanted.as_object().into_iter().flatten();
    wanted.any(|(name, inner)| match declared.get(name) {
        Some(declared) if inner.is_object() => lacks(declared, inner),
        declared => declared != Some(inner),
    })
}
