//! Change notifications, and the subscriptions that ask for them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Call, Outgoing, RpcError, meta, task_methods};

/// Something that a client can ask to hear of.
#[derive(Clone, Debug)]
pub enum Change {
    Tools,
    Prompts,
    Resources,
    Resource(String),
}

impl Change {
    /// Its notification, whose parameters start from `params`.
    pub(super) fn notification(&self, mut params: Value) -> Outgoing {
        let method = match self {
            Self::Tools => "notifications/tools/list_changed",
            Self::Prompts => "notifications/prompts/list_changed",
            Self::Resources => "notifications/resources/list_changed",
            Self::Resource(uri) => {
                params["uri"] = json!(uri);
                "notifications/resources/updated"
            }
        };
        Outgoing::notification(method, params)
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Filter {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tools_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    prompts_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    resources_list_changed: bool,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    resource_subscriptions: BTreeSet<String>,
}

impl Filter {
    fn wants(&self, change: &Change) -> bool {
        match change {
            Change::Tools => self.tools_list_changed,
            Change::Prompts => self.prompts_list_changed,
            Change::Resources => self.resources_list_changed,
            Change::Resource(uri) => self.resource_subscriptions.contains(uri),
        }
    }
}

/// Serves `subscriptions/listen` until it is cancelled or its connection ends.
pub(super) async fn listen(call: &Call) -> Result<Value, RpcError> {
    let asked = &call.request.params["notifications"];
    let mut filter = Filter::deserialize(asked)
        .ok()
        .filter(|_| asked.is_object())
        .ok_or_else(|| {
            RpcError::invalid_params("params.notifications must be a subscription filter")
        })?;
    let server = call.server();
    // Tasks are only polled here, so the acknowledgment leaves `taskIds` out.
    if asked.get("taskIds").is_some() && server.has_tasks(call.revision()) {
        task_methods::require_extension(call)?;
    }
    if !server.catalog.announces_list_changes {
        filter = Filter {
            resource_subscriptions: filter.resource_subscriptions,
            ..Filter::default()
        };
    }
    let tag = json!({ meta::SUBSCRIPTION_ID: call.request.id.to_value() });
    let mut changes = server.changes();
    call.notify(
        "notifications/subscriptions/acknowledged",
        json!({ "_meta": tag, "notifications": filter }),
    );
    loop {
        tokio::select! {
            biased;
            change = changes.recv() => if let Ok(change) = change && filter.wants(&change) {
                call.send(change.notification(json!({ "_meta": tag })));
            },
            () = call.session.closed() => return Ok(json!({ "_meta": tag })),
        }
    }
}
