//! Judging whether each response answers one request, under that request's id.

use serde_json::Value;

use super::wire::{ECHO_VERSION, ERROR_ID, NO_REPLY_TO_NOTIFICATION, ONE_RESPONSE, RESPONSE_ID};
use super::{IdMatch, Notes, Pairing, Request, Rule, Violation, lifetime};
use crate::json;
use crate::run_log::Frame;

#[derive(Default)]
pub(super) struct IdRules {
    /// The rule that was broken when an id first came back with another type.
    converts_ids: Option<&'static Rule>,
}

impl IdRules {
    pub(super) fn observe(&mut self, event: Pairing<'_>, frames: &[Frame], notes: &mut Notes) {
        match event {
            Pairing::Answered {
                request,
                response,
                id,
                is_after_notification,
            } => {
                let rule = if is_error(response) {
                    &ERROR_ID
                } else {
                    &RESPONSE_ID
                };
                match id {
                    IdMatch::Same => {
                        notes.held(rule);
                        notes.held(&ONE_RESPONSE);
                        if is_after_notification {
                            notes.held(&NO_REPLY_TO_NOTIFICATION);
                        }
                    }
                    // A server that converts every id has one fault, whether a result or an error shows it.
                    IdMatch::Converted => {
                        let rule = self.converts_ids.get_or_insert(rule);
                        notes.broke(rule, wrong_id(request, response));
                    }
                    IdMatch::Different if is_error(response) => {
                        notes.broke(rule, wrong_id(request, response))
                    }
                    // Results could now be taken for each other's, so every later verdict would be a guess.
                    IdMatch::Different => {
                        return notes.broke_fatally(rule, wrong_id(request, response));
                    }
                }
                notes.held(&lifetime::ANSWERS);
            }
            Pairing::Extra {
                response,
                is_repeat,
                notification,
            } => {
                let (rule, mut violation) = judge_extra(response, is_repeat, notification);
                violation.frames.extend_from_slice(frames);
                notes.broke(rule, violation);
            }
            Pairing::OwnRevisionOffered { offered, answered } => {
                notes.check(&ECHO_VERSION, answered == offered, || {
                    let message = format!(
                        "it named {offered} as its own, but when offered that it answers {answered}"
                    );
                    Violation::new("protocolVersion", message).at("/result/protocolVersion")
                });
            }
        }
    }
}

fn is_error(response: &Value) -> bool {
    !response["error"].is_null()
}

fn wrong_id(request: &Request, response: &Value) -> Violation {
    let answered = response.get("id").map_or_else(
        || "no id".to_owned(),
        |id| format!("id {}", json::brief(id)),
    );
    let message = format!(
        "{} was sent with id {} and answered with {answered}",
        request.method, request.id
    );
    Violation::new("id", message)
}

fn judge_extra(
    response: &Value,
    is_repeat: bool,
    notification: Option<(&str, &Frame)>,
) -> (&'static Rule, Violation) {
    let id = &response["id"];
    // A server that answers a notification has to make up an id, and 0 and "" are the usual defaults.
    let is_default = *id == 0 || *id == "";
    if is_repeat && !is_default {
        let message = format!("request {} was answered twice", json::brief(id));
        return (&ONE_RESPONSE, Violation::new("second response", message));
    }
    match notification {
        Some((method, frame)) if id.is_null() || is_default || is_error(response) => {
            let message = format!("the notification {method} was answered");
            let violation = Violation::new("notification", message).showing(frame);
            (&NO_REPLY_TO_NOTIFICATION, violation)
        }
        _ => {
            let message = format!(
                "a response has the id {}, which no open request has",
                json::brief(id)
            );
            (&ONE_RESPONSE, Violation::new("unasked response", message))
        }
    }
}
