//! What `init` tells the user: the launch that it has found, and what is left to do.

use serde_json::Value;

use super::detect::{Proposal, Readiness};
use super::first_case::Offer;
use crate::error::Error;
use crate::options::config;
use crate::text::{self, inert};
use crate::{output, secrets};

const RUN: &str = "mcp-conform run";

/// Tells the user what was chosen, since that is about to be launched.
pub(super) fn show(proposal: &Proposal) -> Result<(), Error> {
    let Some((key, target)) = proposal.options.first() else {
        return Ok(());
    };
    if proposal.source.is_empty() {
        return Ok(());
    }
    let words = target
        .as_array()
        .map_or(std::slice::from_ref(target), Vec::as_slice);
    let words: Vec<&str> = words.iter().filter_map(Value::as_str).collect();
    // A variable that stands for a key is no secret.
    secrets::note_arguments(
        words
            .iter()
            .map(|&word| if word.contains("${env.") { "" } else { word }),
    );
    let line = shell_words::join(words.iter().map(|word| secrets::mask(word)));
    let mut found = format!("found in {}: {key} {line}", proposal.source);
    if !proposal.others.is_empty() {
        found += &format!(
            "; there are other servers in {}",
            text::some_of(&proposal.others, 10)
        );
    }
    output::print(&format!("{}\n", inert(&found)))
}

/// Something that is left to do, and the command that does it.
pub(super) struct Step {
    words: String,
    command: Option<String>,
}

impl Step {
    fn new(words: &str, command: &str) -> Self {
        Self {
            words: format!("{words}:"),
            command: Some(command.to_owned()),
        }
    }
}

impl From<String> for Step {
    fn from(words: String) -> Self {
        let command = None;
        Self { words, command }
    }
}

/// A command has a line to itself, so that it is easy to see and to copy.
pub(super) fn print_steps(steps: impl IntoIterator<Item = impl Into<Step>>) -> Result<(), Error> {
    for step in steps {
        let Step { words, command } = step.into();
        output::print(&format!("next: {}\n", inert(&words)))?;
        if let Some(command) = command {
            output::print(&format!("        {}\n", inert(&command)))?;
        }
    }
    Ok(())
}

/// `referred` are the variables that the configuration refers to.
pub(super) fn variable_steps(
    proposal: &Proposal,
    referred: &[String],
    has_workflow: bool,
) -> Vec<String> {
    let mut steps = Vec::new();
    let file = config::FILE_NAME;
    for (name, example) in &proposal.examples {
        steps.push(format!(
            "what is your value for `{example}`? Set {name} to it, or write it into {file}"
        ));
    }
    let is_example = |name: &String| proposal.examples.iter().any(|(own, _)| own == name);
    let private: Vec<&str> = referred
        .iter()
        .filter(|name| !is_example(name))
        .map(String::as_str)
        .collect();
    if !private.is_empty() {
        steps.push(format!(
            "set {}, here and in CI: {file} has a variable in place of each value that may be private",
            private.join(" and ")
        ));
    }
    let needed = proposal
        .needed
        .iter()
        .filter(|name| !referred.contains(name));
    let needed: Vec<&str> = needed.map(String::as_str).collect();
    if !needed.is_empty() {
        steps.push(format!(
            "the server takes {}: set those that it needs, or pass them with `init --force --env K=V`",
            needed.join(", ")
        ));
    }
    if has_workflow && !(needed.is_empty() && referred.is_empty()) {
        steps.push(
            "add the secrets that the workflow names to the repository's settings".to_owned(),
        );
    }
    steps
}

/// `env` is what the user has passed, as the configuration has it.
pub(super) fn next_steps(
    proposal: &Proposal,
    env: &[(String, String)],
    is_asked: bool,
    offer: Option<&Offer>,
) -> Vec<Step> {
    let file = config::FILE_NAME;
    let question = proposal.question.as_ref().filter(|_| offer.is_none());
    let question = question.or(proposal.lasting_question.as_ref());
    let mut steps = Vec::from_iter(question.cloned().map(Step::from));
    if let Some(offer) = offer {
        if offer.is_empty {
            let words = format!(
                "the server offers no tool, prompt or resource, so the run is red (`min-tools`). If it lacks a key or a setting, add `env` or `env-file` to {file}, then run"
            );
            steps.push(Step::new(&words, RUN));
        } else {
            steps.extend(first_checks());
        }
        let call = offer.first_call();
        steps.extend(call.map(|call| Step::new("call a tool, and save that as a test", &call)));
        return steps;
    }
    if proposal.options.is_empty() {
        return steps;
    }
    if !proposal.settings.is_empty() {
        steps.push(Step::from(format!(
            "the documents also set {}, which {file} does not: pass those that it needs with `init --force --env K=V`",
            proposal.settings.join(", ")
        )));
    }
    let build = proposal.build.commands.join(" && ");
    if is_asked {
        let words = format!(
            "asking the server for its tools failed, as shown above. Fix the server, or its launch in {file}, then run"
        );
        steps.push(Step::new(&words, RUN));
        return steps;
    }
    if proposal.readiness != Readiness::Ready && !build.is_empty() {
        steps.push(Step::new("install and build the server", &build));
        // Another `init` replaces the file, so it must lose neither a variable nor a value written there by hand.
        if proposal.readiness == Readiness::NotBuilt && proposal.examples.is_empty() {
            let passed = env.iter().map(|(name, value)| {
                format!(" --env {}", shell_words::quote(&format!("{name}={value}")))
            });
            let again = format!("mcp-conform init --force{}", passed.collect::<String>());
            steps.push(Step::new("let `init` ask it for its tools", &again));
            return steps;
        }
    }
    steps.extend(first_checks());
    steps
}

fn first_checks() -> [Step; 2] {
    [
        Step::new("check that the server follows the protocol", RUN),
        Step::new("look for bugs in its tools", "mcp-conform probe"),
    ]
}
