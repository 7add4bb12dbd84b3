//! Deciding, one process at a time, whether to use the running hub, replace it or start one.

use std::{ffi::OsString, fs::File, path::PathBuf, process::Stdio, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    time::timeout,
};

use super::{
    DRAIN_LIMIT,
    client::Hub,
    identity::{HubError, Verdict, verdict},
    record::Lock,
};
use crate::{os, settings::Settings};

const START_TIMEOUT: Duration = Duration::from_secs(20);

/// The sole right to start or stop a palace's hub, until it is dropped.
pub struct Election {
    folder: PathBuf,
    _lock: File,
}

/// How an election came out.
pub enum Outcome {
    Keep(Hub),
    /// There is no hub now. The next gets these settings, which include what a replaced one passed on.
    Vacant(Settings),
}

impl Election {
    pub async fn begin(settings: &Settings) -> Result<Self, String> {
        let folder = settings.folder();
        let lock = Lock::Election
            .take(&folder, DRAIN_LIMIT + START_TIMEOUT)
            .await?;
        Ok(Self {
            folder,
            _lock: lock,
        })
    }

    /// The running hub, if it is the one that `settings` describes. One that is stopping is waited out.
    pub async fn incumbent(&self, settings: &Settings) -> Result<Option<Hub>, HubError> {
        match Hub::find(&self.folder).await? {
            Some(hub) if hub.identity.stopping => {
                Ok(hub.stop(&self.folder).await.map(|()| None)?)
            }
            Some(hub) => hub.identity.check(settings).map(|()| Some(hub)),
            None => Ok(None),
        }
    }

    /// Keeps the running hub unless it is older, in which case it is stopped.
    pub async fn decide(&self, settings: &Settings) -> Result<Outcome, HubError> {
        match self.incumbent(settings).await? {
            Some(hub) if verdict(&hub.identity.version, &settings.version) == Verdict::HubOlder => {
                hub.stop(&self.folder).await?;
                Ok(Outcome::Vacant(hub.identity.complete(settings)))
            }
            Some(hub) => Ok(Outcome::Keep(hub)),
            None => Ok(Outcome::Vacant(settings.clone())),
        }
    }

    /// Starts a hub that outlives this process and keeps its environment, and waits until it listens.
    pub async fn start(
        &self,
        settings: &Settings,
        relaunch: &[OsString],
        idle_exit: Duration,
    ) -> Result<Hub, HubError> {
        let (program, leading) = relaunch
            .split_first()
            .ok_or_else(|| "there is no command to start a hub with".to_owned())?;
        let mut command = Command::new(program);
        command
            .args(leading)
            .args(["serve", "--elected"])
            .args(settings.to_args());
        command.arg(format!(
            "--idle-exit={}",
            humantime::format_duration(idle_exit)
        ));
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        os::detach(&mut command);
        let mut child = command
            .spawn()
            .map_err(|cause| format!("cannot start {} as a hub: {cause}", program.display()))?;

        let mut url = BufReader::new(child.stdout.take().expect("stdout is piped")).lines();
        match timeout(START_TIMEOUT, url.next_line()).await {
            Ok(Ok(Some(_))) => drop(child.stderr.take()),
            Ok(_) => {
                let stderr = child
                    .wait_with_output()
                    .await
                    .map(|output| output.stderr)
                    .unwrap_or_default();
                let reason = String::from_utf8_lossy(&stderr);
                let reason = reason
                    .lines()
                    .next()
                    .unwrap_or("it exited")
                    .trim_start_matches("palace-server: ");
                return Err(format!("the hub did not start: {reason}").into());
            }
            Err(_) => {
                let _ = child.kill().await;
                return Err("the hub did not start in time".to_owned().into());
            }
        }
        // Reaps the hub if it ends first.
        tokio::spawn(async move { child.wait().await });
        Ok(Hub::find(&self.folder)
            .await?
            .ok_or_else(|| "the hub exited as soon as it had started".to_owned())?)
    }
}
