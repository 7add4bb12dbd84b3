//! Probing in each revision, and logging what came of it.

mod driver;
mod findings;
mod servers;
mod upstream;
mod validity;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use mcp_conform_probe::{Access, Ending, Example, Kind, Operation, Options, Probed, Row};
use servers::Caller;

use super::{Run, engine, reset};
use crate::clock::Stopwatch;
use crate::error::{Error, Result};
use crate::gate::probe::{self, Probes};
use crate::protocol::{ListKind, ServerInfo, TaskSupport};
use crate::run_log::{Entry, ProbedTool, Probing, Skip, UsedHost};
use crate::settings::RevisionChoice;
use crate::steps::Server;
use crate::text;
use crate::transport::Containment;

/// Listed resources that are read, to learn values from and to see writes by.
const RESOURCES: usize = 8;
/// What a server that is not sealed gets, unless the user says otherwise.
const GENTLE_CALLS: usize = 500;

pub(super) struct ProbeRunner<'a> {
    run: Run<'a>,
}

impl<'a> ProbeRunner<'a> {
    pub(super) fn new(run: Run<'a>) -> Self {
        Self { run }
    }

    /// Probes on processes of its own, while no other runs. A run of one launch hands in its server instead.
    pub(super) async fn probe_tools(
        &self,
        server_infos: &[&ServerInfo],
        only_server: Option<Rc<Server>>,
    ) -> Result<()> {
        let settings = self.run.context.settings;
        let probes = &settings.gates.probes;
        if !probes.is_asked_for() {
            return Ok(());
        }
        check_names(probes, server_infos)?;
        let _slot = if settings.mode.is_one_launch() {
            None
        } else {
            Some(self.run.slots.take().await)
        };
        // `probe` has nothing to do after this, so it can hand in what it has found.
        let _deferral = probes.is_command.then(engine::defer_interruption);
        let mut options = self.probe_options();
        let is_sealed = options.access == Access::Sealed;
        // A tool's own code is the same in each era, so `probe` calls it in one unless revisions are named.
        let is_once_enough = probes.read_only && settings.revisions == RevisionChoice::Newest;
        let mut done = BTreeSet::new();
        for server_info in server_infos
            .iter()
            .filter(|it| it.list(ListKind::Tools).is_ok())
        {
            let revision = server_info.revision;
            let mut operations = operations(probes, server_info, is_sealed);
            operations.retain(|it| !done.contains(&it.label()));
            let tools = server_info.definitions(ListKind::Tools);
            let left_alone =
                tools.filter(|tool| probes.read_only && !probes.selects(tool, is_sealed));
            let names = left_alone.filter_map(|tool| Some(tool["name"].as_str()?.to_owned()));
            let listed = server_info
                .definitions(ListKind::Tools)
                .filter_map(|tool| Some(tool["name"].as_str()?.to_owned()));
            let mut probing = Probing {
                left_out: listed.filter(|name| !probes.leaves(name)).collect(),
                left_alone: names.filter(|name| probes.leaves(name)).collect(),
                named: [&probes.tools[..], &probes.globs].concat(),
                min_reached: probes.min_reached,
                ..Probing::new(revision)
            };
            if operations.iter().any(|it| it.kind != Kind::Resource) {
                // Over HTTP the stateless era cancels by hanging up, which leaves no stream for a late reply.
                let is_stdio = self.run.context.launcher.transport().has_own_process();
                options.cancellation_binds =
                    (is_stdio || !revision.is_modern()).then_some(revision.is_modern());
                // Some of the time is kept for what only another revision lists.
                let time_left = options.max_time;
                let mut listed = server_infos
                    .iter()
                    .flat_map(|it| self::operations(probes, it, is_sealed));
                let own: BTreeSet<String> = operations.iter().map(Operation::label).collect();
                if is_once_enough
                    && listed.any(|it| !own.contains(&it.label()) && !done.contains(&it.label()))
                {
                    options.max_time -= time_left / 5;
                }
                let started = Stopwatch::start();
                let mut caller = Caller::new(self.run, server_info, only_server.clone(), &started);
                if only_server.is_some() {
                    reset::store(self.run.context, &caller.launch).await?;
                }
                let probed = mcp_conform_probe::probe(&mut caller, operations, &options).await;
                options.max_calls -= probed.calls;
                if is_once_enough {
                    options.max_time = time_left.saturating_sub(started.elapsed());
                }
                let not_again = probed
                    .rows
                    .iter()
                    .filter(|row| is_once_enough || row.wrote_unasked);
                done.extend(not_again.map(|row| row.name.clone()));
                self.log_probed(caller, probed, &mut probing)?;
            } else if !done.is_empty() {
                let why =
                    Skip::OtherRevision("the tools were probed in another revision".to_owned());
                self.run.log.judged(revision, |notes| {
                    probe::RULES
                        .iter()
                        .for_each(|rule| notes.could_not_check(rule, why.clone()));
                });
            }
            if probes.read_only || !probing.rows.is_empty() {
                self.run.log.append(Entry::Probed(probing));
            }
        }
        Ok(())
    }

    fn probe_options(&self) -> Options {
        let probes = &self.run.context.settings.gates.probes;
        let access = match self.run.context.launcher.containment() {
            Containment::Sealed => Access::Sealed,
            _ if probes.all_tools => Access::Disposable,
            _ => Access::Live,
        };
        let example = |it: &probe::Example| Example {
            name: it.name.clone(),
            value: it.value.clone(),
        };
        let usual = Options::default();
        let most_calls = if access == Access::Live {
            GENTLE_CALLS
        } else {
            usual.max_calls
        };
        Options {
            access,
            sees_refusals: self.run.context.launcher.reports_refusals(),
            examples: probes.examples.iter().map(example).collect(),
            roles: probes.roles.clone(),
            seed: probes.seed,
            max_calls: probes.max_calls.unwrap_or(most_calls),
            max_time: probes
                .max_time
                .unwrap_or(usual.max_time + probes.upstream_hang.unwrap_or_default()),
            upstream_hang: probes.upstream_hang,
            persistent: probes.persistent,
            saves: probes.save_in.is_some(),
            ..usual
        }
    }

    fn log_probed(
        &self,
        mut caller: Caller<'_>,
        probed: Probed,
        probing: &mut Probing,
    ) -> Result<()> {
        caller.error.take().map_or(Ok(()), Err)?;
        let probes = &self.run.context.settings.gates.probes;
        let directories = &self.run.context.settings.gates.directories;
        let mut subjects = BTreeMap::new();
        if !directories.named.is_empty() {
            self.run.log.judged(probing.revision, |notes| {
                subjects = writes::judge(directories, caller.server_info, &probed, notes);
            });
        }
        let row = |row: Row| ProbedTool {
            subjects: subjects.remove(&row.name).unwrap_or_default(),
            ..self.row(row, &caller.turned_away)
        };
        probing.rows = probed.rows.into_iter().map(row).collect();
        let client = caller
            .was_asked
            .get()
            .then(|| caller.client().script_for_a_case());
        for reported in &probed.findings {
            let found = findings::violation(reported);
            if let Some(folder) = &probes.save_in {
                match findings::save(folder, reported, &found.violation, client.as_ref()) {
                    Ok(remark) => self.run.log.remark(remark),
                    Err(error) => probing.not_saved.push(error.cause().to_owned()),
                }
            }
            let subject = &found.violation.subject;
            let row = probing
                .rows
                .iter_mut()
                .find(|row| subject.tool.as_ref() == Some(&row.name));
            row.into_iter()
                .for_each(|row| row.subjects.push(subject.to_string()));
            caller.seen.violations.push(found);
        }
        // A listed resource is read only for the sake of the tools.
        let mut listed = operations(probes, caller.server_info, true);
        listed.retain(|it| it.kind == Kind::Resource);
        probing.rows.retain(|row| {
            !row.subjects.is_empty() || listed.iter().all(|it| it.label() != row.name)
        });
        if probes.persistent && !probed.checked.contains(probe::SURVIVES_RESTART.id) {
            self.run.log.remark("`--persistent` needs a server that can be restarted, a probed tool that creates a record, and one that shows it".to_owned());
        }
        caller
            .seen
            .checked
            .extend(probed.checked.iter().map(|id| id.to_string()));
        // The user knows why these were not called.
        let names = caller
            .server_info
            .tool_names()
            .unwrap_or_default()
            .into_iter();
        let left_out = names.filter(|name| !probes.leaves(name)).map(str::to_owned);
        caller.seen.called_tools.extend(left_out);
        self.run.log.observed(probing.revision, caller.seen);

        probing.lost_server = probed.ending == Ending::NoServer || caller.has_failed_to_open;
        probing.was_interrupted = engine::is_interrupted();
        let why = match probed.ending {
            Ending::Done | Ending::NoServer => return Ok(()),
            Ending::Time => {
                "its time was up; `--max-time` gives it more, and another run may end at another point"
            }
            Ending::Calls if probes.max_calls.is_some() => "`--max-calls` was reached",
            Ending::Calls => {
                "it makes only 500 calls to a server that is not sealed in; `--max-calls` allows more"
            }
            Ending::Interrupted => "it was interrupted",
            Ending::CutOff(words) => {
                probing.rate_limit = Some(words);
                "the server limits the rate of calls"
            }
        };
        probing.stopped_early = Some(why.to_owned());
        let uncalled = probing.rows.iter().filter(|row| row.calls == 0);
        let uncalled: Vec<&String> = uncalled.map(|row| &row.name).collect();
        let rest = match &uncalled[..] {
            [] => String::new(),
            names => format!(". Not called: {}", text::some_of(names, 10)),
        };
        self.run.log.remark(format!(
            "probing stopped before it had tried everything, as {why}{rest}"
        ));
        Ok(())
    }

    fn row(&self, row: Row, turned_away: &BTreeSet<String>) -> ProbedTool {
        let is_turned_away = row.is_tool && turned_away.contains(&row.name);
        let blocked = row.blocked.iter().map(|it| match &it.option {
            Some(option) => format!(
                "{}; keep its data in `${{tmp}}`, or pass `{option}`, with `--all-tools` if tools may change what is there",
                it.what
            ),
            None => format!("{}; only `--live` allows that", it.what),
        });
        let explains = self.run.context.settings.gates.probes.explains;
        ProbedTool {
            blocked: blocked.collect(),
            name: row.name,
            is_tool: row.is_tool,
            calls: row.calls,
            accepted: row.accepted,
            refused: row.refused,
            did_no_work: !row.is_reached,
            skipped: row.skipped,
            slowest: row.slowest,
            largest: row.largest,
            subjects: Vec::new(),
            stopped: is_turned_away
                .then(|| "the server turned its calls away".to_owned())
                .or(row.stopped),
            is_turned_away,
            wrote_unasked: row.wrote_unasked,
            refusal: row.refusal,
            upstream: row
                .upstream
                .into_iter()
                .map(|(host, methods)| UsedHost { host, methods })
                .collect(),
            wanted_examples: row.wanted_examples,
            explanation: explains.then_some(row.explanation),
        }
    }
}

/// What is to be probed in this revision.
fn operations(probes: &Probes, server_info: &ServerInfo, is_sealed: bool) -> Vec<Operation> {
    let mut all = Vec::new();
    for (list, kind, most) in [
        (ListKind::Tools, Kind::Tool, usize::MAX),
        (ListKind::Prompts, Kind::Prompt, usize::MAX),
        (ListKind::Templates, Kind::Template, usize::MAX),
        (ListKind::Resources, Kind::Resource, RESOURCES),
    ] {
        let is_selected = |listing: &serde_json::Value| match kind {
            Kind::Tool => probes.selects(listing, is_sealed),
            _ => probes.read_only,
        };
        for listing in server_info.definitions(list).filter(is_selected).take(most) {
            let Some(mut operation) = Operation::new(kind, &listing) else {
                continue;
            };
            operation.may_be_task = kind == Kind::Tool
                && server_info.task_support(&listing["name"]) == TaskSupport::Optional;
            all.push(operation);
        }
    }
    let mut seen = BTreeSet::new();
    all.retain(|it| probes.leaves(&it.label()) && seen.insert(it.label()));
    all
}

/// An example or a role that fits nothing is a typo, and would go without effect.
fn check_names(probes: &Probes, server_infos: &[&ServerInfo]) -> Result<()> {
    if probes.examples.is_empty() && probes.roles.is_empty() {
        return Ok(());
    }
    let everything = Probes {
        all_tools: true,
        read_only: true,
        ..Probes::default()
    };
    let (mut tools, mut arguments) = (Vec::new(), Vec::new());
    for operation in server_infos
        .iter()
        .flat_map(|it| operations(&everything, it, true))
    {
        for name in operation.argument_names() {
            arguments.extend([format!("{}.{name}", operation.name), name]);
        }
        tools.push(operation.name);
    }
    let unknown = |option: &str, name: &str, known: &[String]| {
        let cause =
            format!("`--{option} {name}`: no tool, prompt or resource template has this argument");
        Err(Error::new(
            cause,
            text::suggest(name, known.iter().map(String::as_str)),
        ))
    };
    // `run` does not list the prompts, for which a configuration may have examples too.
    for example in probes
        .examples
        .iter()
        .filter(|_| probes.read_only && !arguments.is_empty())
    {
        if !arguments.contains(&example.name) {
            return unknown("example", &example.name, &arguments);
        }
    }
    for (name, role) in &probes.roles {
        let roles = match name {
            _ if tools.contains(name) => &Options::TOOL_ROLES[..],
            _ if arguments.contains(name) && name.contains('.') => &Options::ARGUMENT_ROLES[..],
            _ => return unknown("role", name, &[tools, arguments].concat()),
        };
        if !roles.contains(&role.as_str()) {
            let cause = format!("`--role {name}`: there is no role `{role}`");
            return Err(Error::new(
                cause,
                format!("write one of {}", roles.join(", ")),
            ));
        }
    }
    Ok(())
}
