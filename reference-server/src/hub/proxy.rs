//! `--proxy`: relays stdin and stdout to the palace's hub, and carries the session over to the next one.

use std::{collections::BTreeMap, ffi::OsString, time::Duration};

use semver::Version;
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, WriteHalf},
    sync::mpsc,
};

use super::{
    backlog::{Backlog, Delivery},
    election::{Election, Outcome},
    identity::{HubError, Identity, Verdict, verdict},
    lines::Lines,
};
use crate::{
    protocol::{Outbox, Outgoing, Revision, RpcError},
    settings::Settings,
    transport::stdio,
};

/// A request that this many hubs in a row were lost over is failed, not sent to another.
const MAX_ATTEMPTS: u32 = 3;
/// Numbers for `RpcError::application`.
const HUB_UNAVAILABLE: u8 = 0;
const IDENTITY_MISMATCH: u8 = 4;

struct Link {
    writer: WriteHalf<Lines>,
    from_hub: mpsc::Receiver<String>,
}

struct Proxy {
    settings: Settings,
    relaunch: Vec<OsString>,
    idle_exit: Duration,
    backlog: Backlog,
    link: Option<Link>,
    last_hub: Option<Identity>,
    /// How many hubs have been attached since one last had something for the client.
    attempts: u32,
    input_ended: bool,
    out: Outbox,
}

/// Relays until stdin ends and all is answered. It fails if its last try to reach a hub did.
pub async fn run(
    settings: Settings,
    relaunch: Vec<OsString>,
    idle_exit: Duration,
) -> Result<(), String> {
    let mut from_client = stdio::read_stdin();
    let (out, mut written) = stdio::write_stdout();
    let mut proxy = Proxy {
        settings,
        relaunch,
        idle_exit,
        backlog: Backlog::new(),
        link: None,
        last_hub: None,
        attempts: 0,
        input_ended: false,
        out,
    };
    let mut standing = proxy.attach().await;
    while proxy.link.is_some() || !proxy.input_ended {
        tokio::select! {
            line = from_client.recv(), if !proxy.input_ended => proxy.pass_on(line).await,
            Some(line) = async { Some(proxy.link.as_mut()?.from_hub.recv().await) } => match line {
                Some(line) => proxy.deliver(line),
                None => proxy.link = None,
            },
            _ = &mut written => return standing,
        }
        // Only on demand, or an idle proxy would undo `stop` at once.
        if proxy.link.is_none() && proxy.backlog.needs_hub() {
            standing = proxy.attach().await;
        }
    }
    drop(proxy);
    let _ = written.await;
    standing
}

impl Proxy {
    /// A failed write is not an error here: the reader sees the same loss, and the backlog has the line.
    async fn pass_on(&mut self, text: Option<Vec<u8>>) {
        self.input_ended = text.is_none();
        let line = text.map(|text| self.backlog.push(&text, self.link.is_some()));
        if let Some(link) = &mut self.link {
            let _ = match line {
                Some(line) => link.writer.write_all(&line).await,
                None => link.writer.shutdown().await,
            };
        }
    }

    fn deliver(&mut self, line: String) {
        let line = match (self.backlog.settle(&line), &self.last_hub) {
            (Delivery::Drop, _) => return,
            (Delivery::Opening, Some(hub))
                if verdict(&hub.version, &self.settings.version) == Verdict::HubNewer =>
            {
                name_both_versions(&line, &hub.version, &self.settings.version).unwrap_or(line)
            }
            _ => line,
        };
        self.attempts = 0;
        let _ = self.out.send(Outgoing::Message(line));
    }

    /// Attaches to a hub and sends it the backlog, or else answers the backlog with the reason.
    async fn attach(&mut self) -> Result<(), String> {
        let lines = self.connect().await.map_err(|error| {
            self.attempts = 0;
            self.backlog
                .fail(|revision| refusal(&error, revision))
                .into_iter()
                .for_each(|response| _ = self.out.send(response));
            error.to_string()
        })?;
        let (reader, mut writer) = tokio::io::split(lines);
        let (sender, from_hub) = mpsc::channel(64);
        tokio::spawn(async move {
            let mut reader = BufReader::new(reader);
            let mut line = String::new();
            // A line that was cut short by the hub's death must not reach the client.
            while reader.read_line(&mut line).await.is_ok()
                && line.pop() == Some('\n')
                && sender.send(std::mem::take(&mut line)).await.is_ok()
            {}
        });
        let _ = writer.write_all(&self.backlog.replay()).await;
        if self.input_ended {
            let _ = writer.shutdown().await;
        }
        self.link = Some(Link { writer, from_hub });
        Ok(())
    }

    async fn connect(&mut self) -> Result<Lines, HubError> {
        // A session stays with the identity that it began with, also where that was inherited.
        let settings = self
            .last_hub
            .as_ref()
            .map_or_else(|| self.settings.clone(), |hub| hub.complete(&self.settings));
        let election = Election::begin(&settings).await?;
        let mut failure = "the hub keeps closing its connection before it answers".to_owned();
        // A hub may go idle and exit between being found and taking the connection.
        while self.attempts < MAX_ATTEMPTS {
            self.attempts += 1;
            let hub = match election.decide(&settings).await? {
                Outcome::Keep(hub) => hub,
                Outcome::Vacant(settings) => {
                    election
                        .start(&settings, &self.relaunch, self.idle_exit)
                        .await?
                }
            };
            match hub.open_lines("/attach").await {
                Ok(lines) => {
                    self.last_hub = Some(hub.identity);
                    return Ok(lines);
                }
                Err(reason) => failure = reason,
            }
        }
        Err(failure.into())
    }
}

fn refusal(error: &HubError, revision: Revision) -> RpcError {
    let (number, data) = match error {
        HubError::Mismatch {
            field,
            hub,
            requested,
        } => (
            IDENTITY_MISMATCH,
            json!({ "failure_kind": "identity_mismatch", "field": field, "hub": hub, "requested": requested }),
        ),
        HubError::Unavailable(_) => (
            HUB_UNAVAILABLE,
            json!({ "failure_kind": "hub_unavailable" }),
        ),
    };
    RpcError::application(revision, number, error.to_string()).with_data(data)
}

/// Puts a note in front of the instructions of an opening result, and leaves its id as it was written.
fn name_both_versions(response: &str, hub: &Version, proxy: &Version) -> Option<String> {
    let mut members: BTreeMap<&str, Box<RawValue>> = serde_json::from_str(response).ok()?;
    let mut result: Value = serde_json::from_str(members.get("result")?.get()).ok()?;
    let instructions = result["instructions"].as_str()?;
    result["instructions"] = json!(format!(
        "This proxy is version {proxy}, and its hub is the newer version {hub}. {instructions}"
    ));
    members.insert("result", to_raw_value(&result).ok()?);
    serde_json::to_string(&members).ok()
}
