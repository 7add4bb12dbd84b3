//! `mcp-conform.json`. Its keys are the long options, and it is read by turning it into them.

use std::any::TypeId;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches};
use serde_json::Value;

use super::args::TARGET_OPTIONS;
use super::{host_config, login_args, other_target};
use crate::error::Result;
use crate::json::{Content, Node};

pub(super) const FILE_NAME: &str = "mcp-conform.json";
pub(super) const FORMAT: usize = 1;

/// In the file, `format` is the file's own version.
const REPORT_FORMAT_KEY: &str = "report-format";

/// Repeatable options that choose rather than add, so the command line replaces the file's.
const CHOICES: [&str; 3] = ["suite", "filter", "revision"];

/// Options that exclude each other, so one on the command line replaces both.
const MODES: [&str; 2] = ["isolate", "quick"];

/// The options that the configuration adds to the subcommand `name`, given its own `matches`.
/// The options of `run` and `probe` in `cli` are the keys that the file may have.
pub(super) fn options(
    cli: &clap::Command,
    name: &str,
    matches: &ArgMatches,
) -> Result<Vec<OsString>> {
    let is_given = |long: &str| {
        let id = long.replace('-', "_");
        matches.try_contains_id(&id).unwrap_or(false)
            && matches.value_source(&id) == Some(ValueSource::CommandLine)
    };
    let path = match matches.try_get_one::<PathBuf>("config") {
        Ok(Some(path)) => path.as_path(),
        // A project's expectations are about its own server, not the reference one.
        Ok(None)
            if !is_given("no-config")
                && !is_given("reference")
                && Path::new(FILE_NAME).exists() =>
        {
            Path::new(FILE_NAME)
        }
        _ => return Ok(Vec::new()),
    };
    let subcommand = |name: &str| {
        cli.find_subcommand(name)
            .into_iter()
            .flat_map(clap::Command::get_arguments)
    };
    let known: Vec<(&str, &Arg)> = subcommand("run")
        .chain(
            subcommand("probe")
                .filter(|arg| subcommand("run").all(|it| it.get_id() != arg.get_id())),
        )
        .filter_map(|arg| Some((arg.get_long()?, arg)))
        .filter(|(long, _)| !["config", "no-config"].contains(long))
        .map(|(long, arg)| {
            (
                if long == "format" {
                    REPORT_FORMAT_KEY
                } else {
                    long
                },
                arg,
            )
        })
        .collect();

    let file = Node::read(path)?;
    if let Some(node) = file.get("format").filter(|node| node.as_str().is_ok()) {
        return Err(node.error(
            format!("`format` is the version of this file, which is {FORMAT}"),
            format!("choose a report with `{REPORT_FORMAT_KEY}`"),
        ));
    }
    file.check_format(FORMAT)?;
    let keys: Vec<&str> = known
        .iter()
        .map(|(key, _)| *key)
        .chain(["format", "$schema"])
        .collect();
    let fields = file.fields(&keys)?;

    let folder = path.parent().unwrap_or(Path::new(""));
    let has_own_target = is_given("program") || TARGET_OPTIONS.iter().any(|long| is_given(long));
    let (mut options, mut target, mut held_back) = (Vec::new(), Vec::new(), Vec::new());
    // A relative command in the file is relative to the file.
    if !has_own_target
        && !folder.as_os_str().is_empty()
        && fields.get("cmd").is_some()
        && subcommand(name).any(|arg| arg.get_id() == "cwd")
    {
        options.push(option("cwd", folder));
    }
    for (key, arg) in known {
        let (Some(node), Some(long)) = (fields.get(key), arg.get_long()) else {
            continue;
        };
        let mut words = words(node, arg, long, folder)?;
        // `probe` runs no cases, so what chooses among them is not for it.
        if name == "probe" && ["filter", "skip", "fail-on-skip"].contains(&long) {
            words.retain(|word| long == "skip" && names_a_rule(&word.to_string_lossy()));
        }
        // Updating in every run would excuse each new failure, so it has to be asked for each time.
        if long == "update-baseline" {
            if !words.is_empty()
                && !is_given(long)
                && subcommand(name).any(|one| one.get_id() == arg.get_id())
            {
                super::output::complain(format!(
                    "note: `{long}` in {} has no effect; give `--{long}` when you mean it",
                    path.display()
                ));
            }
            continue;
        }
        let is_replaced = (CHOICES.contains(&long) && is_given(long))
            // The file's credentials, authorities and transport are for the file's URL.
            || ((TARGET_OPTIONS.contains(&long) || ["header", "ca-cert", "transport"].contains(&long)) && has_own_target)
            || (long == "docker-arg" && has_own_target && !is_given("docker"))
            || (host_config::DETAILS.contains(&long) && has_own_target)
            || (login_args::OPTIONS.contains(&long) && has_own_target)
            || (MODES.contains(&long) && MODES.iter().any(|mode| is_given(mode)))
            || (["list", "tools", "call"].contains(&name) && long == "format");
        if TARGET_OPTIONS.contains(&long) {
            target.extend(words.iter().cloned());
        }
        if !is_replaced && subcommand(name).any(|arg| arg.get_long() == Some(long)) {
            held_back.extend((!other_target::is_harmless(arg, &words)).then_some(key));
            options.extend(words);
        }
    }
    // To leave them out instead would pass a run whose cases never ran.
    let is_for_another = match has_own_target {
        true => !target.is_empty() && !other_target::is_same_target(matches, &target),
        false => other_target::is_other_entry(matches, &options),
    };
    if is_for_another && !is_given("config") && !held_back.is_empty() {
        return Err(other_target::refusal(path, &held_back));
    }
    Ok(options)
}

fn names_a_rule(option: &str) -> bool {
    let glob = wildmatch::WildMatch::new(option.split_once('=').unwrap_or_default().1);
    let rules = [crate::rules::all(), crate::gate::rules()].concat();
    rules.iter().any(|rule| glob.matches(rule.id))
}

/// One key as options, each checked by the command line's own parser.
fn words(node: &Node, arg: &Arg, long: &str, folder: &Path) -> Result<Vec<OsString>> {
    let is_repeatable = matches!(arg.get_action(), ArgAction::Append);
    let takes_pairs = arg
        .get_value_names()
        .is_some_and(|names| names[0].starts_with('K'));
    let values: Vec<(&Node, String)> = match &node.content {
        _ if !arg.get_action().takes_values() => {
            return Ok(Vec::from_iter(
                node.as_bool()?.then(|| format!("--{long}").into()),
            ));
        }
        Content::Array(items) if long == "cmd" => vec![(
            node,
            join_command(items.iter().map(Node::as_str).collect::<Result<_>>()?),
        )],
        Content::Object(members) if takes_pairs => members
            .iter()
            .map(|member| {
                let name = member.name();
                let pair = match long {
                    "var" | "example" if member.value.as_str().is_err() => {
                        format!("{name}:={}", member.value.to_value())
                    }
                    "header" => format!("{name}: {}", scalar(&member.value)?),
                    _ => format!("{name}={}", scalar(&member.value)?),
                };
                Ok((&member.key, pair))
            })
            .collect::<Result<_>>()?,
        Content::Array(items) if is_repeatable => items
            .iter()
            .map(|item| Ok((item, scalar(item)?)))
            .collect::<Result<_>>()?,
        _ => vec![(node, scalar(node)?)],
    };
    let is_path = arg.get_value_parser().type_id() == TypeId::of::<PathBuf>();
    let alone = Arg::new("value")
        .long(long.to_owned())
        .value_parser(arg.get_value_parser().clone());
    let mut parser = clap::Command::new("").no_binary_name(true).arg(alone);
    values
        .into_iter()
        .map(|(node, value)| {
            let word = if is_path {
                option(long, folder.join(value))
            } else {
                option(long, value)
            };
            parser
                .try_get_matches_from_mut([&word])
                .map_err(|error| node.error(format!("not a valid `{long}`"), reason(&error)))?;
            Ok(word)
        })
        .collect()
}

pub(super) fn option(long: &str, value: impl Into<OsString>) -> OsString {
    OsString::from_iter([format!("--{long}=").into(), value.into()])
}

fn scalar(node: &Node) -> Result<String> {
    match node.scalar() {
        Some(Value::String(text)) => Ok(text.clone()),
        Some(value @ (Value::Number(_) | Value::Bool(_))) => Ok(value.to_string()),
        _ => Err(node.expected("a string or a number")),
    }
}

/// Quotes without backslashes, which Windows keeps.
fn join_command(words: Vec<&str>) -> String {
    words
        .iter()
        .map(|word| format!("'{}'", word.replace('\'', "'\"'\"'")))
        .collect::<Vec<_>>()
        .join(" ")
}

/// What the parser says is wrong with a value, without its talk of the command line.
fn reason(error: &clap::Error) -> String {
    match (
        std::error::Error::source(error),
        error.get(clap::error::ContextKind::ValidValue),
    ) {
        (Some(cause), _) => cause.to_string(),
        (None, Some(valid)) => format!("use one of {valid}"),
        (None, None) => "see `mcp-conform run --help`".to_owned(),
    }
}
