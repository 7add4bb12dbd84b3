//! The table of options as flags: their help, and reading them into `Options`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, value_parser};

use crate::error::{Error, Result};
use crate::options::{Command, ConfigChoice, Options, Request, SPECS, Spec};

const COMMANDS: [(&str, Command); 12] = [
    ("run", Command::Run),
    ("probe", Command::Probe),
    ("smoke", Command::Smoke),
    ("report", Command::Report),
    ("snapshot", Command::Snapshot),
    ("tools", Command::Tools),
    ("call", Command::Call),
    ("bridge", Command::Bridge),
    ("login", Command::Login),
    ("list", Command::List),
    ("explain", Command::Explain),
    ("check", Command::Check),
];

/// A command with no more options than this lists them under one heading.
const UNGROUPED: usize = 12;

/// Adds to each subcommand the flags that are for it.
pub(super) fn add_to(mut cli: clap::Command) -> clap::Command {
    // Changing a subcommand moves it to the end, so each is told its place.
    let names: Vec<String> = cli
        .get_subcommands()
        .map(|one| one.get_name().to_owned())
        .collect();
    for (place, name) in names.iter().enumerate() {
        let flags = command_named(name).map(flags_of).unwrap_or_default();
        cli = cli.mut_subcommand(name, |subcommand| {
            subcommand.display_order(place).args(flags)
        });
    }
    cli
}

fn command_named(name: &str) -> Option<Command> {
    let (_, command) = COMMANDS.iter().find(|(own, _)| *own == name)?;
    Some(*command)
}

fn flags_of(command: Command) -> Vec<Arg> {
    let specs: Vec<&Spec> = SPECS.iter().filter(|spec| spec.is_for(command)).collect();
    let heading = |group: &'static str| (specs.len() > UNGROUPED).then_some(group);
    let mut flags = Vec::new();
    for spec in &specs {
        let group = heading(spec.group).filter(|_| !spec.usage.is_common);
        flags.push(in_group(flag(spec), group));
    }
    if command.connects() {
        let program = Arg::new("program")
            .help("The server's program and arguments")
            .value_name("PROGRAM")
            .value_parser(value_parser!(OsString))
            .action(ArgAction::Append)
            .last(true);
        flags.push(program);
    }
    if command != Command::Login {
        let config = Arg::new("config")
            .long("config")
            .help("Read options from this file [default: mcp-conform.json, if there is one]")
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf));
        let no_config = Arg::new("no-config")
            .long("no-config")
            .help("Read no configuration")
            .action(ArgAction::SetTrue)
            .conflicts_with("config");
        flags.extend([config, no_config].map(|flag| in_group(flag, heading("Configuration"))));
    }
    flags
}

/// `-h` shows only the flags that are in no group.
fn in_group(flag: Arg, group: Option<&'static str>) -> Arg {
    flag.help_heading(group).hide_short_help(group.is_some())
}

fn flag(spec: &Spec) -> Arg {
    let unset = Options::default();
    let field = (spec.field)(&unset);
    let flag = Arg::new(spec.key.clone())
        .long(spec.flag().to_owned())
        .short(spec.usage.short)
        .help(spec.help);
    if !field.takes_value() {
        return flag.action(ArgAction::SetTrue);
    }
    let mut flag = flag
        .value_name(spec.usage.value_name.unwrap_or("VALUE"))
        .allow_hyphen_values(spec.usage.takes_hyphens)
        .value_parser(value_parser!(OsString));
    if !field.choices().is_empty() {
        flag = flag.value_parser(PossibleValuesParser::new(field.choices()));
    }
    if field.is_list() {
        let (what, default) = spec
            .help
            .split_at(spec.help.find(" [default").unwrap_or(spec.help.len()));
        flag = flag
            .action(ArgAction::Append)
            .help(format!("{what}; repeatable{default}"));
    }
    flag
}

/// What was typed after a subcommand.
pub(super) struct Typed {
    pub command: Command,
    pub options: Options,
    pub config: ConfigChoice,
}

impl Typed {
    /// `None` for a subcommand that takes none of the options.
    pub(super) fn new(subcommand: &str) -> Option<Self> {
        let command = command_named(subcommand)?;
        let config = match command {
            Command::Login => ConfigChoice::None,
            _ => ConfigChoice::Default,
        };
        Some(Self {
            command,
            options: Options::default(),
            config,
        })
    }

    /// Adds the flags in the subcommand's `matches`. An error does not quote the value, which may be private.
    pub(super) fn read(&mut self, matches: &ArgMatches) -> Result<()> {
        let words = |id: &str| {
            let is_known = matches.try_contains_id(id).unwrap_or(false);
            let is_typed = is_known
                && matches.value_source(id) == Some(clap::parser::ValueSource::CommandLine);
            is_typed
                .then(|| matches.get_raw(id))
                .flatten()
                .into_iter()
                .flatten()
        };
        for spec in SPECS.iter().filter(|spec| spec.is_for(self.command)) {
            for word in words(&spec.key) {
                (spec.field_mut)(&mut self.options)
                    .add_word(word)
                    .map_err(|why| Error::new(format!("not a valid `--{}`", spec.flag()), why))?;
            }
        }
        self.options
            .program
            .extend(words("program").map(OsString::from));
        if let Some(path) = words("config").next() {
            self.config = ConfigChoice::Named(path.into());
        }
        if words("no-config").next().is_some() {
            self.config = ConfigChoice::None;
        }
        Ok(())
    }

    pub(super) fn request(self) -> Result<Request> {
        Request::new(self.command, self.options, &self.config)
    }
}
