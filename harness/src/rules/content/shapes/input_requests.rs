//! The params of what a server asks of its client, in a request or in an `input_required` result.

use serde_json::Value;

use super::MATCH_SCHEMA;
use super::content::{MEDIA_BLOCK, ROLE, TEXT_BLOCK, URI};
use super::results::{CALL_RESULT, TOOL};
use crate::protocol::Revision::{
    self, V2024_11_05, V2025_03_26, V2025_06_18, V2025_11_25, V2026_07_28,
};
use crate::rules::Rule;
use crate::rules::content::metadata::META;
use crate::rules::content::place::Place;
use crate::rules::content::shape::Shape::{All, Checked, List, Map, Object, Tagged, Text, Word};
use crate::rules::content::shape::{
    FLAG, FRACTION, INTEGER, Judge, Member, NUMBER, OBJECT, Shape, TEXTS, later_variant, optional,
    required, variant,
};
use crate::rules::content::tool_definitions::{OBJECT_SCHEMA, PROTOCOL_KEYWORDS};

rules! {
    SAMPLING = Rule::specified(
        "sampling/request-shape",
        "A sampling request has `maxTokens` and well-formed messages",
        "Send an integer `maxTokens`, and messages whose role is `user` or `assistant` and whose content is a block. A system prompt goes in `systemPrompt`.",
    );
    FORM = Rule::specified(
        "elicitation/form-request-shape",
        "A form has a message and a flat schema of primitive fields",
        "A model's schema is passed on as it is. Flatten it to string, number, boolean and enum fields; clients cannot draw nested objects.",
    );
    URL = Rule::specified(
        "elicitation/url-request-shape",
        "A URL elicitation has a message and a valid URL",
        "Send `message` and an absolute `url`, and in 2025-11-25 an `elicitationId` too.",
    );
    URL_REQUIRED = Rule::specified(
        "elicitation/url-required-error",
        "Error -32042 lists the URL elicitations that it needs",
        "Put them in `data.elicitations`, each with `\"mode\": \"url\"`, `elicitationId`, `url` and `message`. Use another code for any other failure.",
    );
}

static TASK_OPTIONS: Member =
    optional("task", Object(&[optional("ttl", INTEGER)])).only(V2025_11_25);
static BLOCK_META: Member = optional("_meta", META).since(V2025_11_25);

static SAMPLING_BLOCK: Shape = Tagged(
    "type",
    &[
        variant("text", TEXT_BLOCK),
        variant("image", MEDIA_BLOCK),
        variant("audio", MEDIA_BLOCK).since(V2025_03_26),
        variant(
            "tool_use",
            Object(&[
                required("id", Text),
                required("name", Text),
                required("input", OBJECT),
                BLOCK_META,
            ]),
        )
        .since(V2025_11_25),
        variant(
            "tool_result",
            All(&[
                CALL_RESULT,
                Object(&[required("toolUseId", Text), BLOCK_META]),
            ]),
        )
        .since(V2025_11_25),
    ],
);

static ANY_SCHEMA: Shape = Object(&[optional("$schema", Text)]);

/// A tool that a sampling request offers to the model.
static OFFERED_TOOL: Shape = All(&[
    TOOL,
    Object(&[
        optional("inputSchema", All(&[OBJECT_SCHEMA, ANY_SCHEMA])).since(V2026_07_28),
        optional("outputSchema", ANY_SCHEMA).since(V2026_07_28),
        optional("inputSchema", LEGACY_SCHEMA).until(V2025_11_25),
        optional("outputSchema", LEGACY_SCHEMA).until(V2025_11_25),
    ]),
]);

static LEGACY_SCHEMA: Shape = All(&[OBJECT_SCHEMA, ANY_SCHEMA, PROTOCOL_KEYWORDS]);

static SAMPLING_PARAMS: Shape = Object(&[
    required(
        "messages",
        List(&Object(&[
            required("role", ROLE),
            required("content", Checked(sampling_content)),
            BLOCK_META,
        ])),
    ),
    required("maxTokens", INTEGER),
    optional("systemPrompt", Text),
    optional("temperature", NUMBER),
    optional("stopSequences", TEXTS),
    optional("metadata", OBJECT),
    optional(
        "includeContext",
        Word(&["none", "thisServer", "allServers"]),
    ),
    optional(
        "modelPreferences",
        Object(&[
            optional("hints", List(&Object(&[optional("name", Text)]))),
            optional("costPriority", FRACTION),
            optional("speedPriority", FRACTION),
            optional("intelligencePriority", FRACTION),
        ]),
    ),
    optional("tools", List(&OFFERED_TOOL)).since(V2025_11_25),
    optional(
        "toolChoice",
        Object(&[optional("mode", Word(&["auto", "required", "none"]))]),
    )
    .since(V2025_11_25),
    TASK_OPTIONS,
]);

static TITLED_CHOICES: Shape = List(&Object(&[required("const", Text), required("title", Text)]));

static NUMBER_FIELD: Shape = Object(&[
    optional("minimum", NUMBER),
    optional("maximum", NUMBER),
    optional("default", NUMBER).since(V2025_11_25),
]);

static STRING_FIELD: Shape = Object(&[
    optional("format", Word(&["email", "uri", "date", "date-time"])),
    optional("minLength", INTEGER),
    optional("maxLength", INTEGER),
    optional("enum", TEXTS),
    optional("enumNames", TEXTS),
    optional("oneOf", TITLED_CHOICES).since(V2025_11_25),
    optional("default", Text).since(V2025_11_25),
]);

static MULTI_SELECT_FIELD: Shape = Object(&[
    required("items", Checked(multi_select_items)),
    optional("minItems", INTEGER),
    optional("maxItems", INTEGER),
    optional("default", TEXTS),
]);

static FIELD: Shape = All(&[
    Tagged(
        "type",
        &[
            variant("string", STRING_FIELD),
            variant("number", NUMBER_FIELD),
            variant("integer", NUMBER_FIELD),
            variant("boolean", Object(&[optional("default", FLAG)])),
            variant("array", MULTI_SELECT_FIELD).since(V2025_11_25),
        ],
    ),
    Object(&[optional("title", Text), optional("description", Text)]),
]);

static FORM_PARAMS: Shape = Object(&[
    optional("mode", Word(&["form"])).since(V2025_11_25),
    required("message", Text),
    required(
        "requestedSchema",
        Object(&[
            required("type", Word(&["object"])),
            required("properties", Map(&FIELD)),
            optional("required", TEXTS),
            optional("$schema", Text).since(V2025_11_25),
        ]),
    ),
    TASK_OPTIONS,
]);

static URL_PARAMS: Shape = Object(&[
    required("message", Text),
    required("url", URI),
    required("elicitationId", Text).only(V2025_11_25),
    TASK_OPTIONS,
]);

/// The error with code -32042.
pub(in super::super) static URL_REQUIRED_ERROR: Shape = Object(&[required(
    "data",
    Object(&[required(
        "elicitations",
        List(&Tagged("mode", &[variant("url", URL_PARAMS)])),
    )]),
)]);

static TASK_REFERENCE: Shape = Object(&[required("taskId", Text)]);
static TASK_PAGE: Shape = Object(&[optional("cursor", Text)]);

static URL_TOO_EARLY: Shape = Checked(|judge, params, at, rule| {
    later_variant(
        judge,
        &params["mode"],
        V2025_11_25,
        &at.member("mode"),
        rule,
    );
});

/// The revision that introduced a request, the shape of its params and the rule they answer to.
/// `None` for one that is not standard.
pub(in super::super) fn of(
    method: &str,
    params: &Value,
    revision: Revision,
) -> Option<(Revision, &'static Shape, &'static Rule)> {
    Some(match method {
        "ping" | "roots/list" => (V2024_11_05, &OBJECT, &MATCH_SCHEMA),
        "sampling/createMessage" => (V2024_11_05, &SAMPLING_PARAMS, &SAMPLING),
        "elicitation/create" if params["mode"] != "url" => (V2025_06_18, &FORM_PARAMS, &FORM),
        "elicitation/create" if revision < V2025_11_25 => (V2025_06_18, &URL_TOO_EARLY, &FORM),
        "elicitation/create" => (V2025_11_25, &URL_PARAMS, &URL),
        "tasks/get" | "tasks/result" | "tasks/cancel" => {
            (V2025_11_25, &TASK_REFERENCE, &MATCH_SCHEMA)
        }
        "tasks/list" => (V2025_11_25, &TASK_PAGE, &MATCH_SCHEMA),
        _ => return None,
    })
}

fn sampling_content(judge: &mut Judge<'_>, content: &Value, at: &Place<'_>, rule: &'static Rule) {
    let is_list = content.is_array() && judge.revision() >= V2025_11_25;
    let shape = if is_list {
        List(&SAMPLING_BLOCK)
    } else {
        SAMPLING_BLOCK
    };
    judge.shape(&shape, content, at, rule);
}

fn multi_select_items(judge: &mut Judge<'_>, items: &Value, at: &Place<'_>, rule: &'static Rule) {
    static TITLED: Shape = Object(&[required("anyOf", TITLED_CHOICES)]);
    static PLAIN: Shape = Object(&[required("type", Word(&["string"])), required("enum", TEXTS)]);
    let is_titled = items.get("anyOf").is_some() && items.get("enum").is_none();
    judge.shape(if is_titled { &TITLED } else { &PLAIN }, items, at, rule);
}
