//! Stopping a server: by EOF, then TERM, then KILL.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::no_reply::{self, Circumstances};
use super::{Exchange, NoReply, Session, WaitError};
use crate::rules::ProcessEvent;
use crate::run_log::Direction;
use crate::transport::{Exit, StopBy};

/// How long a signal, or the end of stdout, may take to become an exit.
const SIGNAL_TIMEOUT: Duration = Duration::from_secs(2);

/// How long a silent server gets to flush what it held back.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a server gets to see that its own request will stay unanswered.
const STUCK_TIMEOUT: Duration = Duration::from_millis(100);

/// How long children may take to follow their parent.
const ORPHAN_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ending {
    pub exit: Exit,
    /// Whether the first means was enough.
    pub obeyed: bool,
    /// Whether it outlasted the whole wait after EOF.
    pub ignored_eof: bool,
}

/// Why a server is stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    /// A step of a case asks for it.
    Step,
    /// It has done its work.
    Done,
    /// It has failed already, so how it goes is no further fault.
    Failure,
}

impl Session {
    /// Whether its process, if it has one, can be sent TERM.
    pub(crate) fn has_term(&self) -> bool {
        self.link().process().is_none_or(|it| it.has_term())
    }

    /// Reads the server's output to its end. `time_limit` is how long the first means gets.
    pub(crate) async fn stop(&self, by: StopBy, time_limit: Duration) -> Ending {
        self.escalate(by, time_limit, Occasion::Step).await
    }

    /// Stops by EOF, but does not sit out `time_limit` with a server that is waiting for an answer which cannot come.
    pub(crate) async fn dismiss(&self, time_limit: Duration) -> Ending {
        self.apply(StopBy::Eof);
        let settled = || {
            let lifetime = self.lifetime();
            (lifetime.exit.is_some() || lifetime.asked_after_eof).then_some(())
        };
        let is_settled = self.watch(time_limit, settled).await.is_some();
        let rest = if is_settled {
            STUCK_TIMEOUT
        } else {
            Duration::ZERO
        };
        let mut ending = self.escalate(StopBy::Eof, rest, Occasion::Done).await;
        ending.ignored_eof &= !is_settled;
        ending
    }

    /// Closes the server's input, and waits for it to either answer or end.
    pub(crate) async fn reply_after_eof(&self, exchange: &Exchange, time_limit: Duration) {
        self.apply(StopBy::Eof);
        let _ = self.until(time_limit, || exchange.answered_at()).await;
    }

    /// Stops the server, which cannot be trusted with more, and says what happened to `exchange`.
    pub(crate) async fn abort_and_diagnose(&self, exchange: &Exchange, lost: WaitError) -> NoReply {
        let before = self.condition();
        let awaited = self.awaited_for(exchange);
        let exchange = awaited.as_ref().map_or(exchange, |it| &it.request);
        let is_gone = matches!(lost, WaitError::Gone);
        let has_process = self.transport().has_own_process();
        self.lifetime().has_died |= is_gone && !before.is_stopping;
        let mut exit = None;
        if is_gone && has_process {
            exit = self.exit_within(SIGNAL_TIMEOUT).await;
        }
        let frames = no_reply::frames_around(&exchange.request.frame, self.recent_frames());
        let wrote_nothing = frames.iter().all(|it| it.direction == Direction::Sent);
        let circumstances = Circumstances {
            before,
            exit,
            is_mute: has_process && !before.has_replied && wrote_nothing,
            is_task_running: awaited.as_ref().is_some_and(|it| it.is_task_running),
            sent_meanwhile: self.server_initiated_after(exchange.sequence),
        };
        self.lifetime().is_abandoned = true;
        self.escalate(StopBy::Eof, FLUSH_TIMEOUT, Occasion::Failure)
            .await;

        let (message, hint) = match self.http().and_then(|http| http.explain(lost)) {
            Some(message) => (message, None),
            None => no_reply::explain(exchange, lost, &circumstances),
        };
        let mut recorder = self.observer().recorder();
        let cause = recorder.fatal();
        if recorder.sends_edge_case_input && cause.is_none() {
            recorder.note_unanswered_case();
        }
        NoReply {
            message,
            hint,
            frames,
            cause,
        }
    }

    async fn escalate(&self, first: StopBy, time_limit: Duration, occasion: Occasion) -> Ending {
        let ending = |exit, obeyed| Ending {
            exit,
            obeyed,
            ignored_eof: first == StopBy::Eof && !obeyed,
        };
        let earlier_exit = self.lifetime().exit;
        if let Some(exit) = earlier_exit {
            self.lifetime().is_stopping = true;
            return ending(exit, true);
        }
        let is_judged = occasion != Occasion::Failure;
        let all = [StopBy::Eof, StopBy::Term, StopBy::Kill].into_iter();
        for means in all.skip_while(|means| *means != first) {
            let is_term = means == StopBy::Term;
            if is_term && !self.has_term() {
                continue;
            }
            self.apply(means);
            let is_first = means == first;
            let time_limit = if is_first || !is_judged {
                time_limit
            } else {
                SIGNAL_TIMEOUT
            };
            if let Some(exit) = self.exit_within(time_limit).await {
                // Only where a case stops it: whether the short wait of other stops ends in TERM depends on the load.
                if is_term && occasion == Occasion::Step {
                    self.observer().observe(ProcessEvent::EndedOnTerm, &[]);
                }
                return ending(exit, is_first);
            }
            if is_term && is_judged {
                self.observer()
                    .observe(ProcessEvent::OutlivedTerm(time_limit), &[]);
            }
        }
        ending(Exit::Unknown, false)
    }

    async fn exit_within(&self, time_limit: Duration) -> Option<Exit> {
        let exit = || self.lifetime().exit;
        if let Some(exit) = self.watch(time_limit, exit).await {
            return Some(exit);
        }
        self.watch(self.link().process()?.exit_delay()?, exit).await
    }

    /// Shows the rules what a server that has exited left behind.
    pub(crate) async fn observe_remains(&self) {
        let process = self.link().process();
        // A process that is not our child gives no event when it ends.
        let deadline = Instant::now() + ORPHAN_TIMEOUT;
        let survivors = loop {
            let survivors = process.map(|it| it.survivors()).unwrap_or_default();
            if survivors.is_empty() || Instant::now() > deadline {
                break survivors;
            }
            sleep(Duration::from_millis(20)).await;
        };
        let is_known = !survivors.is_empty() || process.is_none_or(|it| it.shows_descendants());
        let event = ProcessEvent::Exited {
            stderr_bytes: self.link().stderr().bytes,
            survivors: is_known.then_some(&survivors[..]),
        };
        self.observer().observe(event, &[]);
    }
}
