//! Finding out why an answer never came.

use super::{Exchange, Lost, Session};
use crate::protocol::Level;
use crate::rules::{Breach, Rule};
use crate::text;
use crate::transport::Exit;
use crate::verdict::Frame;

/// What became of a request that got no reply.
pub(crate) struct Loss {
    pub message: String,
    /// Set when the evidence points at one cause.
    pub hint: Option<&'static str>,
    pub frames: Vec<Frame>,
    /// The rule whose breach lost the reply, and the level at which that has been blamed.
    pub cause: Option<(&'static Rule, Level)>,
}

impl Loss {
    pub(crate) fn breach(&self, subject: &str) -> Breach {
        Breach {
            frames: self.frames.clone(),
            hint: self.hint.map(str::to_owned),
            ..Breach::new(subject, &self.message)
        }
    }

    /// The rule that has already failed for this.
    pub(crate) fn failed_rule(&self) -> Option<&'static Rule> {
        self.cause
            .filter(|(_, level)| *level == Level::Must)
            .map(|(rule, _)| rule)
    }
}

impl Session {
    /// Stops the server, which cannot be trusted with more, and says what happened to `exchange`.
    pub(crate) async fn explain(&self, exchange: &Exchange, lost: Lost) -> Loss {
        let before = self.condition();
        self.state.borrow_mut().has_died |= matches!(lost, Lost::Gone) && !before.is_stopping;
        let exit = match lost {
            Lost::Gone if self.endpoint().is_none() => self.own_exit().await,
            _ => None,
        };
        let mut frames = self.recent_frames();
        let request = &exchange.request;
        match frames.iter().position(|frame| frame.is(&request.frame)) {
            Some(position) => drop(frames.drain(..position.saturating_sub(1))),
            None => frames.insert(0, request.frame.clone()),
        }
        self.abandon().await;

        let method = &request.method;
        self.state.borrow_mut().soften_if_straining();
        let (message, hint) = match (lost, exit) {
            (Lost::Broken(rule), _) => (format!("the reply to {method} cannot be read; see {}", rule.id), None),
            (Lost::Rejected, _) => (format!("the server could not read the request for {method}, and answered with an error that has no id"), None),
            (Lost::Gone, _) if before.is_stopping => (format!("{method} was not answered before the server was stopped"), None),
            (Lost::Gone, Some(exit)) => (
                format!("the server {exit} before answering {method}"),
                (exit == Exit::Status(0) && !before.has_replied)
                    .then_some("it ended without an error: check that this command really starts the server, and that the server reads stdin"),
            ),
            (Lost::Gone, None) => (format!("the server closed its stdout before answering {method}"), Some("look for code that closes or redirects stdout")),
            (Lost::Timeout(waited), _) => {
                let message = format!("timeout: {method} was not answered within {}", text::duration(waited));
                match exchange.reply() {
                    Some(_) => (
                        format!("{message}, but only once stdin was closed"),
                        Some("flush stdout after every message, and read stdin line by line rather than to its end"),
                    ),
                    None => (message, None),
                }
            }
        };
        let (message, hint) = self
            .http_loss(lost)
            .map_or((message, hint), |message| (message, None));
        let level = if before.is_tainted {
            Level::Advice
        } else {
            Level::Must
        };
        let cause = self
            .state
            .borrow()
            .broken
            .map(|rule| (rule, rule.scope().level.min(level)));
        Loss {
            message,
            hint,
            frames,
            cause,
        }
    }
}
