//! `init`.

mod advice;
mod detect;
mod first_case;
mod variables;
mod workflow;

use std::path::Path;

use clap::Args;
use serde_json::{Value, json};

use super::inspect;
use crate::case;
use crate::error::Error;
use crate::files::{self, Existing};
use crate::json::Node;
use crate::options::{Command, Request, config, values};
use crate::output;
use crate::plan::Selection;
use crate::rules::lifetime;

use crate::settings::Mode;
use crate::text::{self, inert};
use crate::transport;
use crate::verdict::{Exit, Stopped};
use advice::{next_steps, print_steps, show, variable_steps};
use detect::{Proposal, Readiness, Survey};
use first_case::Offer;

const CASES: &str = "tests/mcp";
const FIRST_CASE: &str = "tests/mcp/tools-are-named.json";
const SCHEMA: &str = "tests/mcp/case.schema.json";

#[derive(Debug, Args)]
pub(super) struct InitArgs {
    /// The server's command line [default: told from the project's files]
    #[arg(long, value_name = "COMMAND LINE", group = "target")]
    cmd: Option<String>,
    /// The server's image
    #[arg(long, value_name = "IMAGE", group = "target")]
    docker: Option<String>,
    /// The server's Streamable HTTP endpoint. With a command too, that is started first
    #[arg(long, value_name = "URL", conflicts_with = "docker")]
    url: Option<String>,
    /// Set a variable in the server's environment. A private value is written as ${env.NAME}
    #[arg(long, value_name = "K=V")]
    env: Vec<String>,
    /// Do not launch the server to ask for its tools
    #[arg(long)]
    no_launch: bool,
    /// Also write a workflow for GitHub Actions; if mcp-conform.json exists, write that alone
    #[arg(long)]
    workflow: bool,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    /// The server's program and arguments
    #[arg(last = true, value_name = "PROGRAM", group = "target")]
    program: Vec<String>,
}

pub(super) fn init(args: &InitArgs) -> Result<Exit, Stopped> {
    let existing = Existing::forced(args.force);
    let (target, mut env) = (given_target(args), given_env(args)?);
    let workflow_path = workflow::path();
    if args.workflow && target.is_empty() && env.is_empty() && Path::new(config::FILE_NAME).exists()
    {
        let configuration = Node::read(config::FILE_NAME.as_ref())?.to_value();
        let text = workflow::of(&configuration, None);
        write(workflow_path.as_ref(), &text, existing)?;
        return Ok(Exit::Clean);
    }
    let mut paths = vec![config::FILE_NAME, FIRST_CASE, SCHEMA];
    if args.workflow {
        paths.push(workflow_path.as_str());
    }
    if let Some(path) = paths
        .iter()
        .map(Path::new)
        .find(|path| !args.force && path.exists())
    {
        return Err(files::already_exists(path).into());
    }

    let is_given = !target.is_empty();
    let mut proposal = if is_given {
        Proposal {
            options: target,
            readiness: Readiness::Ready,
            needed: if args.url.is_none() {
                transport::documented_keys(".".as_ref(), &env)
            } else {
                Vec::new()
            },
            ..Proposal::default()
        }
    } else {
        Survey::take().propose()
    };
    show(&proposal)?;
    if proposal.options.is_empty() && !proposal.others.is_empty() {
        // Files at the top of a repository with several servers would only be in the way.
        print_steps(proposal.question)?;
        return Ok(Exit::Clean);
    }
    let is_passed = |name: &String| env.iter().any(|(passed, _)| passed == name);
    proposal.env.retain(|(name, _)| !is_passed(name));
    let has_passed_one = proposal.needed.iter().any(is_passed);
    proposal.needed.retain(|name| !is_passed(name));
    proposal.settings.retain(|setting| {
        !env.iter()
            .any(|(name, _)| setting.starts_with(&format!("{name}=")))
    });

    let lacks_values = proposal
        .examples
        .iter()
        .any(|(name, _)| std::env::var_os(name).is_none());
    let is_asked = proposal.readiness == Readiness::Ready && !lacks_values && !args.no_launch;
    let offer = if is_asked {
        ask(&mut proposal, &env)?
    } else {
        None
    };
    // Those that the server has done without are other ways to log in.
    if has_passed_one && offer.as_ref().is_some_and(|offer| !offer.is_empty) {
        proposal
            .needed
            .retain(|name| std::env::var_os(name).is_some());
    }
    // What was found in the project's files is in its repository already.
    let given_options = if is_given {
        &mut proposal.options[..]
    } else {
        &mut []
    };
    variables::put_in(given_options, &mut env);
    proposal.env.extend_from_slice(&env);

    let keys = configuration(&proposal, offer.as_ref());
    let configuration: Value = keys.iter().cloned().collect();
    let mut contents = vec![
        render(&keys),
        first_case::text(offer.as_ref()),
        case::SCHEMA.to_owned(),
    ];
    if args.workflow {
        contents.push(workflow::of(&configuration, Some(&proposal)));
    }
    for (path, contents) in paths.iter().map(Path::new).zip(contents) {
        write(path, &contents, existing)?;
    }
    let referred = variables::referred_to(&configuration.to_string());
    print_steps(variable_steps(&proposal, &referred, args.workflow))?;
    print_steps(next_steps(&proposal, &env, is_asked, offer.as_ref()))?;
    Ok(Exit::Clean)
}

fn write(path: &Path, contents: &str, existing: Existing) -> Result<(), Error> {
    let folder = files::folder_of(path);
    std::fs::create_dir_all(folder).map_err(|error| {
        Error::new(
            format!("cannot make {}: {error}", folder.display()),
            "run this in a folder that you may write to",
        )
    })?;
    files::write_atomically(path, contents.as_bytes(), existing)?;
    output::print(&format!("wrote {}\n", path.display()))
}

fn given_target(args: &InitArgs) -> Vec<(&'static str, Value)> {
    let program = (!args.program.is_empty()).then(|| ("cmd", json!(args.program)));
    let named = [
        ("cmd", &args.cmd),
        ("docker", &args.docker),
        ("url", &args.url),
    ];
    let named = named
        .into_iter()
        .filter_map(|(key, value)| Some((key, json!(value.as_ref()?))));
    program.into_iter().chain(named).collect()
}

fn given_env(args: &InitArgs) -> Result<Vec<(String, String)>, Error> {
    if !args.env.is_empty() && args.url.is_some() && args.cmd.is_none() && args.program.is_empty() {
        return Err(Error::new(
            "`--env` does not reach a server that is already running at a URL",
            "add the command that starts it, with `--cmd \"COMMAND LINE\"`",
        ));
    }
    let pair = |text: &String| {
        values::Value::parse(text).map_err(|fix| Error::new("a value of `--env` is not K=V", fix))
    };
    args.env.iter().map(pair).collect()
}

fn env_option(env: &[(String, String)]) -> Option<(&'static str, Value)> {
    (!env.is_empty()).then(|| ("env", env.iter().cloned().collect()))
}

/// `None` if the server does not list its tools. The files are written all the same, for the user to correct,
/// and the variables that the server has asked for are added to those that it needs.
fn ask(proposal: &mut Proposal, env: &[(String, String)]) -> Result<Option<Offer>, Stopped> {
    let env = [&proposal.env[..], env].concat();
    let listed = || {
        let mut keys = proposal.options.clone();
        keys.extend(env_option(&env));
        let options = config::options_of(&keys)
            .map_err(|why| Error::new("the server's command cannot be read", why))?;
        let mut prepared = inspect::prepare(Request::of(Command::Tools, options).resolve()?)?;
        let selection = Selection::new(&prepared.settings)?;
        // Both eras, as in `run`, so that nothing is expected which only one of them has.
        prepared.settings.mode = Mode::Packed;
        inspect::run(&prepared.settings, &selection, Offer::common_to)
    };
    match listed() {
        Ok((report, Some(mut offer))) => {
            offer.is_empty = report.results.iter().any(|result| {
                result.check.id == lifetime::OFFERS_SOMETHING.id && !result.findings.is_empty()
            });
            let name = inert(offer.name.as_deref().unwrap_or("the server"));
            output::print(&format!(
                "asked {name}, which has {}\n",
                text::count(offer.tools.len(), "tool")
            ))?;
            return Ok(Some(offer));
        }
        Ok((report, None)) => {
            inspect::show_findings(&report);
            let findings = report.results.iter().flat_map(|result| &result.findings);
            let said: Vec<String> = findings
                .map(|one| one.violation.stderr.join("\n"))
                .collect();
            let mut asked_for = transport::keys_in_complaint(&said.join("\n"), &env);
            asked_for.retain(|name| !proposal.needed.contains(name));
            proposal.needed.extend(asked_for);
        }
        Err(Stopped::Error(error)) => output::complain(error),
        Err(interrupted) => return Err(interrupted),
    }
    Ok(None)
}

fn configuration(proposal: &Proposal, offer: Option<&Offer>) -> Vec<(&'static str, Value)> {
    let mut keys = vec![("format", json!(config::FORMAT))];
    keys.extend(proposal.options.clone());
    keys.extend(env_option(&proposal.env));
    if let Some(offer) = offer {
        keys.extend(offer.name.as_ref().map(|name| ("expect-name", json!(name))));
        let names: Value = offer.tools.iter().map(|tool| tool.name.as_str()).collect();
        if !offer.tools.is_empty() {
            keys.push(("expect-tool", names));
        }
        // Most checks pass on a server that offers nothing, so the run would be green for ever.
        if offer.is_empty {
            keys.push(("min-tools", json!(1)));
        }
    }
    keys.push(("cases", json!([CASES])));
    keys
}

fn render(keys: &[(&str, Value)]) -> String {
    let lines = keys.iter().map(|(key, value)| match value.as_array() {
        Some(items) if value.to_string().len() < 80 => {
            format!(
                "  \"{key}\": [{}]",
                items
                    .iter()
                    .map(Value::to_string)
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        _ => format!("  \"{key}\": {value:#}").replace('\n', "\n  "),
    });
    text::inert_json(&format!(
        "{{\n{}\n}}\n",
        lines.collect::<Vec<_>>().join(",\n")
    ))
}
