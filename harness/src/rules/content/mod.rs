//! The rules on what messages say.
//!
//! One defect breaks one rule, the most specific. `shapes` holds what can be said of a message
//! alone; each other module with rules keeps the state that they need, and `monitor` feeds them.

mod apps;
mod batches;
mod capabilities;
mod elicitation;
mod envelope;
mod era;
mod error_codes;
mod formats;
mod frontmatter;
mod header_annotations;
mod hidden_text;
mod input_required;
mod invalid_input;
mod listings;
mod logging;
mod memo;
mod metadata;
mod monitor;
mod place;
mod progress;
mod recent;
mod resource_updates;
mod result_type;
mod sampling;
mod schema_advice;
mod schema_clarity;
mod server_requests;
mod shape;
mod shapes;
mod skills;
mod subscriptions;
mod tasks;
#[cfg(test)]
mod tests;
mod tool_definitions;
mod tool_results;
mod version;

pub(crate) use hidden_text::{Hidden, hidden_in};
pub(crate) use monitor::Monitor;
pub(crate) use schema_advice::has_lookaround;

use super::Rule;
use crate::protocol::Revision;

/// The rule on the result that declares the server's capabilities.
pub(crate) fn opening_shape(revision: Revision) -> &'static Rule {
    if revision.is_modern() {
        &shapes::results::DISCOVER
    } else {
        &shapes::results::INITIALIZE
    }
}

/// Every rule of this module, root causes before their effects.
pub(super) fn rules() -> Vec<&'static Rule> {
    [
        envelope::RULES,
        batches::RULES,
        version::RULES,
        result_type::RULES,
        shapes::results::RULES,
        shapes::content::RULES,
        shapes::notifications::RULES,
        shapes::input_requests::RULES,
        shapes::RULES,
        metadata::RULES,
        error_codes::RULES,
        invalid_input::RULES,
        tool_definitions::RULES,
        header_annotations::RULES,
        schema_advice::RULES,
        schema_clarity::RULES,
        hidden_text::RULES,
        tasks::RULES,
        apps::RULES,
        skills::RULES,
        tool_results::RULES,
        listings::RULES,
        capabilities::RULES,
        server_requests::RULES,
        input_required::RULES,
        sampling::RULES,
        elicitation::RULES,
        progress::RULES,
        logging::RULES,
        resource_updates::RULES,
        subscriptions::RULES,
    ]
    .concat()
}
