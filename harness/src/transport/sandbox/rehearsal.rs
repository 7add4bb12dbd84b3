//! Getting a server to start in the sandbox, by launches that no check sees and that call no tool.

use std::time::Duration;

use super::{DIFFERENCES, Refusal};
use crate::error::{Error, Result};
use crate::protocol::plain_opening;
use crate::transport::{Connection, Delivery, Launch, Launcher};
use crate::{stderr, text};

/// A server may name its keys one at a time.
const MOST_ROUNDS: usize = 6;

/// A start that came to nothing.
pub(crate) struct FailedStart {
    /// What it wrote to stdout and stderr.
    pub said: String,
    refusals: Vec<Refusal>,
}

impl Launcher {
    /// Whether launches are contained, and [`Self::warm_up`] has yet to do its work.
    #[cfg(feature = "cli")]
    pub(crate) fn is_cold(&self) -> bool {
        self.contains_all()
            && !self.sandboxing.is_warm.get()
            && matches!(self.confiner(), Ok(Some(confiner)) if confiner.needs_warm_up())
    }

    /// Lets a launcher such as `npx` fetch or build the server, once and with the network.
    /// A failure is left for the contained launch to show.
    pub(crate) async fn warm_up(&self, model: &Launch, time_limit: Duration) -> Result<()> {
        let Some(confiner) = self.confiner()?.filter(|it| it.needs_warm_up()) else {
            return Ok(());
        };
        if self.sandboxing.is_warm.replace(true) {
            return Ok(());
        }
        let launch = self.launch_like(model)?;
        let made = confiner.warm_up(&self.program, &launch, self.root()?);
        let spawned = made.and_then(|(command, is_confined)| {
            self.spawn_local(
                command,
                &launch,
                &launch.tag,
                is_confined.then_some(confiner),
            )
        });
        let connection = spawned.map_err(|error| self.cannot_start(&error))?;
        self.await_start(connection, &launch, time_limit).await;
        Ok(())
    }

    /// Starts the server in the sandbox with the arguments and variables of `model`, making up the keys
    /// that it asks for, and says whether it came up. It is an error if the sandbox was seen to be in its way.
    /// Later calls give the same answer.
    pub(crate) async fn rehearse(&self, model: &Launch, time_limit: Duration) -> Result<bool> {
        if let Some(outcome) = self.sandboxing.rehearsed.get() {
            return outcome.clone();
        }
        let outcome = self.find_keys(model, time_limit).await;
        self.sandboxing.rehearsed.get_or_init(|| outcome).clone()
    }

    /// For a server that starts outside the sandbox, so that a failure in it is no fault of its own.
    pub(crate) async fn require_start(&self, model: &Launch, time_limit: Duration) -> Result<()> {
        if self.rehearse(model, time_limit).await? {
            return Ok(());
        }
        Err(Error::new(
            "the server does not start in the sandbox",
            DIFFERENCES,
        ))
    }

    /// For launches that the user has not spelled out, and that so may open a default store. They go in the sandbox,
    /// with no made-up keys, or where there is none, in a scratch home and working folder. Says whether that can be done.
    pub(crate) fn keep_from_real_data(&mut self) -> Result<bool> {
        self.target.sandbox.live = false;
        if self.contain_all().is_ok() {
            self.sandboxing.keys.take();
            return Ok(true);
        }
        // Its mounts are real.
        if self.containers.is_some() {
            return Ok(false);
        }
        let scratch = self.root()?.path().to_owned();
        let working = self.target.cwd.replace(scratch).unwrap_or_default();
        // The first file among the arguments is the server's script.
        let script = self.target.command.iter_mut().skip(1).find_map(|word| {
            let file = std::path::absolute(working.join(&*word)).ok()?;
            file.is_file().then_some((word, file))
        });
        if let Some((word, file)) = script {
            *word = file.into();
        }
        self.target
            .env
            .push(("HOME".to_owned(), "${tmp}".to_owned()));
        Ok(true)
    }

    /// Starts the server as it is given, and stops it. `None` if it came up.
    pub(crate) async fn start_once(&self, time_limit: Duration) -> Result<Option<FailedStart>> {
        let launch = self.bare_launch();
        let failed = self.await_start(self.spawn(&launch)?, &launch, time_limit);
        Ok(failed.await)
    }

    async fn find_keys(&self, model: &Launch, time_limit: Duration) -> Result<bool> {
        self.warm_up(model, time_limit).await?;
        for _ in 0..MOST_ROUNDS {
            let Some(failed) = self.try_start(model, time_limit).await? else {
                return Ok(true);
            };
            if self.learn_keys(&failed.said) {
                continue;
            }
            if !failed.refusals.is_empty() {
                return Err(failed.into_error());
            }
            let keys = &self.sandboxing.keys;
            if !keys.borrow_mut().guess(&failed.said, &self.target) {
                break;
            }
        }
        // They did not help, and may be what it chokes on.
        let had_keys = !self.sandboxing.keys.take().values().is_empty();
        Ok(had_keys && self.try_start(model, time_limit).await?.is_none())
    }

    async fn try_start(&self, model: &Launch, time_limit: Duration) -> Result<Option<FailedStart>> {
        let launch = self.launch_like(model)?;
        Ok(self
            .await_start(self.spawn(&launch)?, &launch, time_limit)
            .await)
    }

    /// With scratch folders of its own, so that the real launch finds its own empty.
    fn launch_like(&self, model: &Launch) -> Result<Launch> {
        let mut launch = Launch {
            contained: None,
            ..model.clone()
        };
        if model.args.is_empty() && model.env.is_empty() {
            launch.folder = Default::default();
        }
        self.contain(&mut launch);
        self.provide_for_target(&launch)?;
        Ok(launch)
    }

    /// A server has started once it answers, in whatever way, or listens at its URL. It is then stopped.
    async fn await_start(
        &self,
        Connection { link, mut events }: Connection,
        launch: &Launch,
        time_limit: Duration,
    ) -> Option<FailedStart> {
        if self.remote.is_none() {
            link.send((plain_opening() + "\n").into_bytes(), Delivery::Joined);
        }
        let mut said = String::new();
        let answers = async {
            while let Some(event) = events.recv().await {
                let Some(line) = event.into_line() else {
                    continue;
                };
                let line = String::from_utf8_lossy(&line);
                if self.remote.is_none() && line.contains("\"jsonrpc\"") {
                    return true;
                }
                said = format!(
                    "{}{}\n",
                    text::head(&said, 8192),
                    text::head(line.trim_end_matches('\n'), 1024)
                );
            }
            false
        };
        let listens = async {
            match &self.remote {
                Some(remote) => remote.until_listening(true).await,
                None => std::future::pending().await,
            }
        };
        let has_started = tokio::select! {
            has_answered = answers => has_answered,
            () = listens => true,
            () = tokio::time::sleep(time_limit) => false,
        };
        let failed = FailedStart {
            said: said + &link.stderr().tail,
            refusals: launch.take_refusals(),
        };
        // Gently first, since a lock in a hole or in `${tmp}` would outlast a kill.
        link.terminate();
        let ends = async { while events.recv().await.is_some() {} };
        let _ = tokio::time::timeout(Duration::from_secs(1), ends).await;
        drop(link);
        if let Some(remote) = &self.remote {
            let _ =
                tokio::time::timeout(Duration::from_secs(2), remote.until_listening(false)).await;
        }
        (!has_started).then_some(failed)
    }
}

impl FailedStart {
    /// Whether the sandbox refused it more than a log, a lock or a cache.
    pub(crate) fn was_obstructed(&self) -> bool {
        self.refusals.iter().any(|it| it.is_data || !it.is_write)
    }

    fn into_error(self) -> Error {
        let said: String = stderr::excerpt(&self.said)
            .iter()
            .map(|line| format!("\n  | {line}"))
            .collect();
        Error::new(
            format!(
                "the server does not start in the sandbox, which refused {}{said}",
                Refusal::list(&self.refusals)
            ),
            "point the server at `${tmp}` if it keeps data, allow what was refused, or pass `--live` for no sandbox",
        )
    }
}
