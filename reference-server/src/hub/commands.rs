//! The commands that run once and print one line of JSON.

use std::{future::pending, path::PathBuf};

use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader};

use super::{
    client::Hub,
    election::Election,
    identity::verdict,
    lines::{Lines, whole_line},
    record::Record,
};
use crate::{
    palace::{Palace, Role, mine},
    settings::Settings,
    store::Place,
};

pub async fn status(settings: &Settings) -> Result<Value, String> {
    let folder = settings.folder();
    let hub = Hub::find(&folder).await?;
    let mut status = json!({
        "running": hub.is_some(),
        "palace": folder.to_string_lossy(),
        "record": Record::path(&folder).to_string_lossy(),
        "version": settings.version,
    });
    if let Some(hub) = hub {
        status["verdict"] = json!(verdict(&hub.identity.version, &settings.version));
        status["hub"] = json!(hub.identity);
    }
    Ok(status)
}

pub async fn stop(settings: &Settings) -> Result<Value, String> {
    let folder = settings.folder();
    if Record::path(&folder).exists() {
        let _election = Election::begin(settings).await?;
        if let Some(hub) = Hub::find(&folder).await? {
            hub.stop(&folder).await?;
            return Ok(json!({ "stopped": true, "pid": hub.identity.pid }));
        }
    }
    Ok(json!({ "stopped": false }))
}

/// Mines `path`, or else stdin. A hub holds the writer lease, so if one runs, it does the writing.
pub async fn mine(
    settings: &Settings,
    path: Option<PathBuf>,
    place: Place,
) -> Result<Value, String> {
    let (route, mut payload) = match connect_for_mining(settings).await? {
        Some(lines) => (Role::Hub, forward(lines, path, place).await?),
        None => {
            let palace = Palace::new(settings, Role::Direct);
            let outcome = palace.mine(place, || mine::read(path), |_| ()).await;
            palace.close().await;
            (Role::Direct, outcome?)
        }
    };
    payload["route"] = json!(route);
    Ok(payload)
}

async fn connect_for_mining(settings: &Settings) -> Result<Option<Lines>, String> {
    if !Record::path(&settings.folder()).exists() {
        return Ok(None);
    }
    let election = Election::begin(settings).await?;
    match election.incumbent(settings).await? {
        Some(hub) => hub.open_lines("/mine").await.map(Some),
        None => Ok(None),
    }
}

async fn forward(lines: Lines, path: Option<PathBuf>, place: Place) -> Result<Value, String> {
    let (reader, mut writer) = tokio::io::split(lines);
    let send = async {
        let mut paragraphs = mine::read(path);
        let mut next = Some(json!(place));
        while let Some(line) = next
            && writer
                .write_all(format!("{line}\n").as_bytes())
                .await
                .is_ok()
        {
            next = paragraphs.recv().await.map(|paragraph| json!(paragraph));
        }
        let _ = writer.shutdown().await;
        pending().await
    };
    let mut reader = BufReader::new(reader);
    // A refusal comes before the input has ended.
    let answer = tokio::select! {
        answer = whole_line(&mut reader) => answer,
        never = send => never,
    };
    let outcome = answer.and_then(|line| serde_json::from_slice(&line).ok());
    outcome.unwrap_or_else(|| {
        Err(
            "the hub stopped before it had filed everything; mine again, which doubles nothing"
                .into(),
        )
    })
}
