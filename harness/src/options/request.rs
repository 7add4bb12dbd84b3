//! From what the user gave to the options in force.

use std::path::{Path, PathBuf};

use super::config::{ConfigFile, FILE_NAME};
use super::host_config::Hosted;
use super::spec::OnOtherServer;
use super::values::SuiteName;
use super::variables::{Environment, Unfilled};
use super::{Command, Options, SPECS, Spec, env_file};
use crate::case::Suite;
use crate::error::{Error, Result};
use crate::{output, text};

/// Which configuration to read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ConfigChoice {
    /// `mcp-conform.json`, if there is one.
    Default,
    Named(PathBuf),
    None,
}

impl ConfigChoice {
    fn read(&self, own: &Options) -> Result<Option<ConfigFile>> {
        let path = match self {
            Self::Named(path) => path.as_path(),
            // A project's expectations are about its own server, not the reference one.
            Self::Default if !own.reference && Path::new(FILE_NAME).exists() => FILE_NAME.as_ref(),
            Self::Default | Self::None => return Ok(None),
        };
        ConfigFile::read(path).map(Some)
    }

    /// What can be made out of the options of a run that was refused, which tells where its reports would have gone.
    #[cfg(feature = "cli")]
    pub(crate) fn salvage(&self, command: Command, mut own: Options) -> Options {
        let file = self.read(&own).ok().flatten();
        let mut options = Options::default();
        for spec in SPECS.iter().filter(|spec| spec.is_for(command)) {
            if let Some(file) = &file {
                let _ = file.read_key(spec, &mut options);
            }
            (spec.overlay)(&mut options, &mut own);
            let _ = Environment::default().fill((spec.field_mut)(&mut options), false);
        }
        options
    }
}

/// The options of one command, with their variables still as they were written.
#[derive(Debug)]
pub(crate) struct Request {
    command: Command,
    pub options: Options,
    /// What was given on top of the file.
    own: Options,
    file: Option<ConfigFile>,
}

/// The options in force: their variables are filled in, and a host's entry is spelled out.
pub(crate) struct Resolved {
    pub options: Options,
    pub(super) environment: Environment,
    pub(super) hosted: Option<Hosted>,
    /// The names in `var` that were given on top of the file.
    pub(super) typed_vars: Vec<String>,
}

impl Request {
    /// With no configuration.
    pub(crate) fn of(command: Command, own: Options) -> Self {
        Self {
            command,
            options: own.clone(),
            own,
            file: None,
        }
    }

    /// Lays `own` over the keys of the configuration that are for this command and this server.
    pub(crate) fn new(command: Command, own: Options, config: &ConfigChoice) -> Result<Self> {
        let Some(file) = config.read(&own)? else {
            return Ok(Self::of(command, own));
        };
        let mut options = file.options()?;
        let is_for_another = options.is_another_server(&own);
        drop_for_command(&mut options, command, &own, &file);
        refuse_losing_scratch(&options, &own, &file)?;
        drop_replaced(&mut options, &own);
        // To leave them out instead would pass a run whose cases never ran.
        if is_for_another && *config == ConfigChoice::Default {
            refuse_handing_over(&options, &file)?;
        }
        // A relative command in the file is relative to the file.
        if options.cmd.is_some() && options.cwd.is_none() && file.folder() != Path::new("") {
            options.cwd = Some(file.folder().to_owned());
        }
        // The result ends up in the copy of `own`, which also has the fields that are no keys.
        let mut merged = own.clone();
        for spec in SPECS.iter() {
            (spec.overlay)(&mut options, &mut merged);
            (spec.overlay)(&mut merged, &mut options);
        }
        Ok(Self {
            command,
            options: merged,
            own,
            file: Some(file),
        })
    }

    pub(crate) fn resolve(self) -> Result<Resolved> {
        let mut options = self.options.clone();
        options.probes_read_only |= self.command == Command::Probe;
        if options.quick && options.isolate {
            return Err(Error::new(
                "`--quick` cannot be used with `--isolate`",
                "keep one of them",
            ));
        }
        let mut environment = Environment::default();
        let from_files = self.read_env_files(&mut environment)?;
        for spec in SPECS.iter() {
            environment
                .fill((spec.field_mut)(&mut options), spec.usage.takes_tmp)
                .map_err(|unfilled| self.blame(spec, unfilled))?;
        }
        for words in [&mut options.program, &mut options.more_arguments] {
            environment.fill(words, true).map_err(|unfilled| {
                Error::new(
                    format!("the server's command: {}", unfilled.cause),
                    unfilled.fix,
                )
            })?;
        }

        // The files' variables come first, so that `--env` wins.
        options.env.splice(0..0, from_files.iter().cloned());
        let hosted = Hosted::load(&options)?;
        if let Some(hosted) = &hosted {
            hosted.spell_out(&mut options);
        }
        if !options.launches() {
            options.env.retain(|pair| !from_files.contains(pair));
        }
        self.refuse_ineffective(&options)?;
        Ok(Resolved {
            options,
            environment,
            hosted,
            typed_vars: self.own.var.iter().map(|(name, _)| name.clone()).collect(),
        })
    }

    fn read_env_files(&self, environment: &mut Environment) -> Result<Vec<(String, String)>> {
        let mut paths = self.options.env_file.clone();
        environment.fill(&mut paths, false).map_err(|unfilled| {
            Error::new(format!("`--env-file`: {}", unfilled.cause), unfilled.fix)
        })?;
        let mut variables = Vec::new();
        for path in paths {
            variables.extend(env_file::read_into(&path, environment)?);
        }
        Ok(variables)
    }

    fn blame(&self, spec: &Spec, unfilled: Unfilled) -> Error {
        let file = self.file.as_ref();
        match file.and_then(|file| file.place_of(spec, &unfilled.text)) {
            Some(node) => node.error(unfilled.cause, unfilled.fix),
            None => Error::new(
                format!("`--{}`: {}", spec.flag(), unfilled.cause),
                unfilled.fix,
            ),
        }
    }

    /// An option that is quietly ignored could be the one that was to keep a server off the network.
    fn refuse_ineffective(&self, options: &Options) -> Result<()> {
        // The error that there is no server at all says more.
        if !options.names_a_server() && self.command.connects() {
            return Ok(());
        }
        for spec in SPECS.iter() {
            // The file's other keys may be there for another command.
            let describes_server = spec.usage.on_other_server == OnOtherServer::Dropped;
            let name = if spec.is_set(&self.own) {
                format!("`--{}`", spec.flag())
            } else if describes_server && spec.is_set(&self.options) {
                format!("`{}`", spec.key)
            } else {
                continue;
            };
            if let Some(need) = spec.usage.needs.iter().find(|need| !(need.holds)(options)) {
                return Err(Error::new(
                    format!("{name} has no effect {}", need.when),
                    need.fix,
                ));
            }
        }
        Ok(())
    }
}

/// Drops the file's keys that are for other commands.
fn drop_for_command(options: &mut Options, command: Command, own: &Options, file: &ConfigFile) {
    for spec in SPECS.iter().filter(|spec| !spec.is_for(command)) {
        spec.clear(options);
    }
    // These run none of the file's cases, so what chooses among them is not for them.
    if matches!(command, Command::Probe | Command::Smoke | Command::Bridge) {
        options.filter.clear();
        options.fail_on_skip.clear();
        options.skip.retain(|glob| needs_no_suite(glob));
    }
    // `check` looks at the cases that it is given, and only otherwise at the file's.
    if command == Command::Check && !own.cases.is_empty() {
        options.cases.clear();
    }
    // Updating in every run would excuse each new failure, so it has to be asked for each time.
    if options.update_baseline && !own.update_baseline {
        options.update_baseline = false;
        output::complain(format!(
            "note: `update-baseline` in {} has no effect; give `--update-baseline` when you mean it",
            file.path.display()
        ));
    }
}

/// Whether it names a rule, or the one case that `smoke` runs.
fn needs_no_suite(glob: &str) -> bool {
    let glob = wildmatch::WildMatch::new(glob);
    let rules = [crate::rules::all(), crate::gate::rules()].concat();
    glob.matches(crate::plan::SMOKE_CASE) || rules.iter().any(|rule| glob.matches(rule.id))
}

/// Drops the file's keys that `own` takes the place of.
fn drop_replaced(options: &mut Options, own: &Options) {
    // In the folder of the file's command, a package would find the files that it lacks.
    if own.package.is_some() && options.package.is_none() {
        options.cwd = None;
    }
    for spec in SPECS.iter() {
        // The file's engine arguments may keep any image off the network, so they stay for another.
        let is_for_any_image = spec.key == "docker-arg" && own.docker.is_some();
        let describes_server = spec.usage.on_other_server == OnOtherServer::Dropped;
        if (describes_server && own.names_a_server() && !is_for_any_image)
            || (spec.usage.replaces && spec.is_set(own))
        {
            spec.clear(options);
        }
    }
    if own.isolate || own.quick {
        (options.isolate, options.quick) = (false, false);
    }
}

/// A package gets the file's cases but not its command's arguments, without which it would open its real store.
fn refuse_losing_scratch(options: &Options, own: &Options, file: &ConfigFile) -> Result<()> {
    let words = options.command_words();
    let has_scratch = words
        .iter()
        .any(|word| word.to_string_lossy().contains("${tmp}"));
    if own.package.is_none() || !own.program.is_empty() || !has_scratch {
        return Ok(());
    }
    Err(Error::new(
        format!(
            "the command in {} points the server at `${{tmp}}`, but the package would start without those arguments",
            file.path.display()
        ),
        "give the server's arguments after `--`, or add `--no-config`",
    ))
}

/// Keeps a configuration's cases, probes and secrets with the server that it names.
fn refuse_handing_over(options: &Options, file: &ConfigFile) -> Result<()> {
    // Only the core suite calls no real tool.
    let is_safe = |name: &SuiteName| matches!(name, SuiteName::None | SuiteName::One(Suite::Core));
    let is_held_back = |spec: &&Spec| match spec.key.as_str() {
        "suite" => !options.suite.iter().all(is_safe),
        // These choose among a host's entries, and go to none of them.
        "host-config" | "server" | "host-format" => false,
        _ => spec.is_set(options) && spec.usage.on_other_server != OnOtherServer::Kept,
    };
    let held_back = SPECS.iter().filter(is_held_back);
    let keys: Vec<&str> = held_back.map(|spec| spec.key.as_str()).collect();
    if keys.is_empty() {
        return Ok(());
    }
    let (path, keys) = (file.path.display(), text::some_of(&keys, 10));
    Err(Error::new(
        format!("{path} is for another server than the one given, which would get its {keys}"),
        format!("add `--config {path}` if they are meant for this one too, or `--no-config`"),
    ))
}
