//! The steps that run commands beside the servers.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::json;
use tokio::time::{Instant, timeout};

use super::flow::POLL_INTERVAL;
use super::process::{needs_term, status_of};
use super::scope::{Flow, Scope};
use super::surroundings::extend;
use crate::case::{CommandStep, Ready, RunStep};
use crate::pattern::{Pattern, Template};
use crate::transport::{Delivery, Exit, Job, Launch, Launcher, StopBy};
use crate::{stderr, text};

/// The commands that a case has run.
pub(super) struct Commands<'a> {
    launcher: &'a Launcher,
    /// The case's own, to which a step adds its `env`.
    launch: &'a Launch,
    /// Those that were left in the background.
    named: RefCell<BTreeMap<String, Rc<Command>>>,
    /// On Windows, every command. No process can leave its job there, so dropping a command
    /// before the case ends would kill a daemon that it has started.
    kept: RefCell<Vec<Rc<Command>>>,
}

impl<'a> Commands<'a> {
    pub(super) fn new(launcher: &'a Launcher, launch: &'a Launch) -> Self {
        Self {
            launcher,
            launch,
            named: RefCell::default(),
            kept: RefCell::default(),
        }
    }

    pub(super) async fn step(&self, step: &CommandStep, scope: &mut Scope<'_>) -> Flow {
        match step {
            CommandStep::Run(step) => self.run(step, scope).await,
            CommandStep::Feed { name, chunks } => {
                let command = self.background(name)?;
                for chunk in chunks {
                    let bytes = chunk.render(&scope.variables)?;
                    command.job.link.send(bytes, Delivery::Alone);
                }
                Ok(())
            }
            CommandStep::Finish { name, by, expect } => {
                let command = self.background(name)?;
                command.finish(*by, expect.as_ref(), scope).await
            }
        }
    }

    fn background(&self, name: &str) -> Flow<Rc<Command>> {
        let unknown = || format!("the command `{name}` has not been run at this point").into();
        self.named.borrow().get(name).cloned().ok_or_else(unknown)
    }

    async fn run(&self, step: &RunStep, scope: &mut Scope<'_>) -> Flow {
        if let Some(name) = &step.name
            && self
                .background(name)
                .is_ok_and(|it| it.job.exit().is_none())
        {
            return Err(format!("the command `{name}` is running already; stop it first").into());
        }
        let words = Template::render_words(&step.words, &scope.variables)?;
        let launch = extend(self.launch, &[], &step.env, &scope.variables)?;
        let job = self.launcher.run(&words, &launch);
        let job = job.map_err(|error| error.cause().to_owned())?;
        if let Some(input) = &step.stdin {
            job.link.send(scope.text(input)?.into(), Delivery::Joined);
        }
        let subject = step.name.clone().unwrap_or_else(|| label(&step.words));
        let command = Rc::new(Command { job, subject });
        if cfg!(windows) {
            self.kept.borrow_mut().push(command.clone());
        }
        let Some(name) = step.name.clone() else {
            let expect = step.expect.as_ref();
            return command.finish(Some(StopBy::Eof), expect, scope).await;
        };
        self.named.borrow_mut().insert(name, command.clone());
        match &step.ready {
            Some(ready) => command.await_ready(ready, scope).await,
            None => Ok(()),
        }
    }
}

/// A command, and what findings call it.
struct Command {
    job: Job,
    subject: String,
}

impl Command {
    async fn await_ready(&self, ready: &Ready, scope: &mut Scope<'_>) -> Flow {
        let Self { job, subject } = self;
        let deadline = Instant::now() + scope.step.timeout;
        while !self.is_ready(ready, scope)? {
            if let Some(exit) = job.exit() {
                return self.fail(format!("`{subject}` {exit} before it was ready"), scope);
            }
            if Instant::now() >= deadline {
                let waited = text::duration(scope.step.timeout);
                let message = format!("timeout: `{subject}` was not ready after {waited}");
                return self.fail(message, scope);
            }
            // Output on stderr gives no event.
            let _ = timeout(POLL_INTERVAL, job.progress()).await;
        }
        scope.note_judged();
        Ok(())
    }

    fn is_ready(&self, ready: &Ready, scope: &mut Scope<'_>) -> Flow<bool> {
        let (stdout, stderr) = (self.job.stdout(), self.job.link.stderr().tail);
        match ready {
            Ready::Text(text) => {
                let text = scope.text(text)?;
                Ok(stdout.contains(&text) || stderr.contains(&text))
            }
            Ready::Output(pattern) => {
                scope.matches(&json!({"stdout": stdout, "stderr": stderr}), pattern)
            }
        }
    }

    async fn finish(
        &self,
        by: Option<StopBy>,
        expect: Option<&Pattern>,
        scope: &mut Scope<'_>,
    ) -> Flow {
        let Self { job, subject } = self;
        if let Some(by) = by {
            needs_term(by, job.link.has_term())?;
            by.apply(&*job.link);
        }
        let Ok(exit) = timeout(scope.step.timeout, job.ended()).await else {
            job.link.kill();
            let waited = text::duration(scope.step.timeout);
            let message = format!("timeout: `{subject}` was still running after {waited}");
            return self.fail(message, scope);
        };
        scope.note_judged();
        let may_fail = matches!(by, Some(StopBy::Term | StopBy::Kill))
            || expect.is_some_and(|expect| expect.mentions("status"));
        if exit != Exit::Status(0) && !may_fail {
            return self.fail(format!("`{subject}` {exit}"), scope);
        }
        let Some(expect) = expect else { return Ok(()) };
        let stderr = job.link.stderr().tail;
        let outcome = json!({"status": status_of(exit), "stdout": job.stdout(), "stderr": stderr});
        scope.expect(subject, &outcome, expect, |violation| {
            violation.stderr = stderr::excerpt(&stderr);
        })
    }

    fn fail(&self, message: String, scope: &mut Scope<'_>) -> Flow {
        let mut violation = scope.violation(&self.subject, message);
        violation.stderr = stderr::excerpt(&self.job.link.stderr().tail);
        scope.report(violation)
    }
}

/// The first words that hold no variable, so that a baseline entry fits on any machine.
fn label(words: &[Template]) -> String {
    let mut label = vec!["run"];
    label.extend(words.iter().filter_map(Template::as_literal_str).take(2));
    text::clip(&label.join(" "), 80).into_owned()
}
