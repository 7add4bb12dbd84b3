//! What `init` tells the user: the launch that it has found, and what is left to do.

use serde_json::Value;

use super::detect::{Proposal, Readiness};
use super::first_case::Offer;
use crate::error::Error;
use crate::options::config;
use crate::text::{self, inert};
use crate::{output, secrets};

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

pub(super) fn print_steps(steps: impl IntoIterator<Item = String>) -> Result<(), Error> {
    for step in steps {
        output::print(&format!("next: {}\n", inert(&step)))?;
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
) -> Vec<String> {
    let file = config::FILE_NAME;
    if let Some(offer) = offer {
        let run = if offer.is_empty {
            format!(
                "the server offers no tool, prompt or resource, so the run is red (`min-tools`); if it lacks a key or a setting, add `env` or `env-file` to {file}, then: mcp-conform run"
            )
        } else {
            "mcp-conform run".to_owned()
        };
        let question = proposal.lasting_question.iter().cloned();
        return question.chain([run]).chain(offer.first_call()).collect();
    }
    let question = proposal
        .question
        .as_ref()
        .or(proposal.lasting_question.as_ref());
    let mut steps: Vec<String> = question.into_iter().cloned().collect();
    if proposal.options.is_empty() {
        return steps;
    }
    if !proposal.settings.is_empty() {
        steps.push(format!(
            "the documents also set {}, which {file} does not: pass those that it needs with `init --force --env K=V`",
            proposal.settings.join(", ")
        ));
    }
    let build = proposal.build.commands.join(" && ");
    if is_asked {
        steps.push(format!(
            "the server listed no tools, so check its launch in {file}, then: mcp-conform run"
        ));
    } else if proposal.readiness != Readiness::Ready && !build.is_empty() {
        // Another `init` replaces the file, so it must lose neither a variable nor a value written there by hand.
        let is_asked_next =
            proposal.readiness == Readiness::NotBuilt && proposal.examples.is_empty();
        let passed = env.iter().map(|(name, value)| {
            format!(" --env {}", shell_words::quote(&format!("{name}={value}")))
        });
        let again = format!("init --force{}", passed.collect::<String>());
        let command = if is_asked_next { again.as_str() } else { "run" };
        steps.push(format!(
            "install and build it, with `{build}`, then: mcp-conform {command}"
        ));
    } else {
        steps.push("mcp-conform run".to_owned());
    }
    steps
}
