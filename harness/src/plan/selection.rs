//! Which checks a run is about.

use std::collections::HashMap;

use wildmatch::WildMatch;

use crate::case::{self, Action, Case, Origin, Suite};
use crate::error::{Error, Result};
use crate::options::Environment;
use crate::rules::{self, Rule};
use crate::settings::{Mode, Settings};
use crate::{gate, text};

/// The case whose `stop` is what `smoke` runs beside the wire rules and the expectations.
pub(crate) const SMOKE_CASE: &str = "core/shutdown/exit-on-eof";

/// Cases that earlier releases had. A stored configuration may still skip them.
const RETIRED_CASES: [&str; 3] = [
    "core/lifecycle/combined-handshake",
    "core/lifecycle/later-launch",
    "core/lifecycle/repeated-initialize",
];

/// Patterns on ids, in which `*` also matches `/`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Globs(Vec<(String, WildMatch)>);

impl Globs {
    pub(crate) fn new(patterns: &[String]) -> Self {
        Self(
            patterns
                .iter()
                .map(|pattern| (pattern.clone(), WildMatch::new(pattern)))
                .collect(),
        )
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn matches(&self, id: &str) -> bool {
        self.0.iter().any(|(_, glob)| glob.matches(id))
    }

    /// A pattern that matches nothing is a typo, which would quietly weaken the run.
    pub(crate) fn require_matches(&self, option: &str, ids: &[&str]) -> Result<()> {
        let Some((pattern, _)) = self
            .0
            .iter()
            .find(|(_, glob)| !ids.iter().any(|id| glob.matches(id)))
        else {
            return Ok(());
        };
        let fix = match text::nearest(pattern.trim_matches('*'), ids.iter().copied(), 3) {
            near if near.is_empty() => {
                "`mcp-conform list` shows the ids; check `--suite`, `--cases` and `--skip` too"
                    .to_owned()
            }
            near => format!(
                "it has to match whole ids, with `*` for any text; the nearest are {}",
                text::some_of(&near, 3)
            ),
        };
        Err(Error::new(
            format!("`{option} {pattern}` selects nothing"),
            fix,
        ))
    }
}

/// The cases of some suites and paths, and every rule.
pub(crate) struct Catalog {
    pub cases: Vec<Case>,
    /// Root causes before their effects.
    pub rules: Vec<&'static Rule>,
}

impl Catalog {
    pub(crate) fn load(settings: &Settings) -> Result<Self> {
        case::check_overrides(&settings.vars)?;
        let suites = Suite::ALL
            .into_iter()
            .filter(|suite| settings.suites.contains(suite))
            .map(|suite| {
                suite.load(&settings.vars, |id| {
                    settings.mode != Mode::Smoke || id == SMOKE_CASE
                })
            });
        let paths = settings
            .case_paths
            .iter()
            .map(|path| case::load_path(path, &settings.vars));
        let loaded = Error::gather(suites.chain(paths))?;
        let rules = [rules::all(), gate::rules()].concat();

        let mut owners = HashMap::new();
        for rule in &rules {
            owners.insert(rule.id.to_owned(), "a built-in rule".to_owned());
        }
        let mut cases = Vec::new();
        for case in loaded.into_iter().flatten() {
            let (id, file) = (&case.id, &case.location.file);
            match owners.insert(id.clone(), file.to_string()) {
                None => cases.push(case),
                // The same file named twice, such as by the configuration and by a flag, runs once.
                Some(owner) if is_same_file(&owner, file) => {}
                Some(owner) => {
                    let clash = format!("{file} and {owner} both have the id `{id}`");
                    let fix = "rename one, or pass a folder that holds both";
                    return Err(Error::new(clash, fix));
                }
            }
        }
        Ok(Self { cases, rules })
    }

    /// A `--skip` or a `--var` that names nothing would leave the run other than the user believes it to be.
    /// One in the configuration that is for a built-in suite which is not selected is no typo, as the file may serve several.
    fn refuse_typos(&self, settings: &Settings, skip: &Globs) -> Result<()> {
        if self.refuse_unknown(settings, skip, &[]).is_err() {
            let load = |suite: Suite| suite.load(&settings.vars, |_| true);
            let suites = Error::gather(Suite::ALL.map(load))?;
            let built_in: Vec<Case> = suites.into_iter().flatten().collect();
            self.refuse_unknown(settings, skip, &built_in)?;
        }
        let is_read = |name: &String| self.cases.iter().any(|case| case.uses.contains(name));
        match settings.typed_vars.iter().find(|name| !is_read(name)) {
            Some(name) => Err(Error::new(
                format!("`--var {name}` has no effect: only a suite that is not selected reads it"),
                "select that with `--suite`, or leave the variable out",
            )),
            None => Ok(()),
        }
    }

    /// Refuses the names that neither this catalog nor the `other` cases know.
    fn refuse_unknown(&self, settings: &Settings, skip: &Globs, other: &[Case]) -> Result<()> {
        let mut ids = self.ids();
        ids.extend(other.iter().map(|case| case.id.as_str()));
        ids.extend(RETIRED_CASES);
        skip.require_matches("--skip", &ids)?;
        let uses = self.cases.iter().chain(other).flat_map(|case| &case.uses);
        let read: Vec<&str> = uses.map(String::as_str).collect();
        let Some(name) = settings.vars.keys().find(|it| !read.contains(&it.as_str())) else {
            return Ok(());
        };
        let fix = match text::nearest(name, read, 1).first() {
            Some(near) => format!("did you mean `{near}`?"),
            None => "check its spelling and `--cases`, or leave it out".to_owned(),
        };
        let cause = format!("`--var {name}`: no case reads this variable");
        Err(Error::new(cause, fix))
    }

    pub(crate) fn ids(&self) -> Vec<&str> {
        self.cases
            .iter()
            .map(|case| case.id.as_str())
            .chain(self.rules.iter().map(|rule| rule.id))
            .collect()
    }
}

fn is_same_file(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|path| std::fs::canonicalize(path).ok());
    one.is_some() && one == other
}

pub(crate) struct Selection {
    pub cases: Vec<Case>,
    /// Whether the cases run only to make traffic for the rules.
    pub is_traffic_only: bool,
    /// Whether rules that saw nothing to judge are left out of the report.
    pub excuses_idle_rules: bool,
    /// Whether a test runner has left out some of the cases.
    pub is_narrowed: bool,
    pub rules: Vec<&'static Rule>,
    pub filter: Globs,
    pub skip: Globs,
    pub fail_on_skip: Globs,
    environment: Environment,
}

impl Selection {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        let catalog = Catalog::load(settings)?;
        let [filter, skip, fail_on_skip] =
            [&settings.filter, &settings.skip, &settings.fail_on_skip]
                .map(|globs| Globs::new(globs));
        filter.require_matches("--filter", &catalog.ids())?;
        catalog.refuse_typos(settings, &skip)?;
        let unskipped: Vec<&str> = catalog
            .ids()
            .into_iter()
            .filter(|id| !skip.matches(id))
            .collect();
        fail_on_skip.require_matches("--fail-on-skip", &unskipped)?;

        let Catalog { mut cases, rules } = catalog;
        let names_a_case = filter.is_empty() || cases.iter().any(|case| filter.matches(&case.id));
        cases.retain(|case| !skip.matches(&case.id));
        if settings.mode == Mode::Smoke {
            for case in &mut cases {
                case.steps.retain(|it| matches!(it.action, Action::Stop(_)));
            }
        }
        let mut selection = Self {
            cases,
            is_traffic_only: false,
            excuses_idle_rules: false,
            is_narrowed: false,
            rules,
            filter,
            skip,
            fail_on_skip,
            environment: settings.environment.clone(),
        };
        if !names_a_case {
            selection.keep_for_traffic();
            // A gate is judged on the opening alone.
            if selection
                .rules
                .iter()
                .all(|rule| gate::is_gate(rule.id) || !selection.filter.matches(rule.id))
            {
                selection.cases.clear();
            }
        } else if !selection.filter.is_empty() {
            selection
                .cases
                .retain(|case| selection.filter.matches(&case.id));
        }
        if selection.cases.is_empty()
            && names_a_case
            && settings.gates.requested().is_empty()
            && settings.gates.package.is_none()
            && settings.mode != Mode::Smoke
        {
            return Err(Error::new(
                "nothing is selected",
                "choose a suite, add `--cases`, or loosen `--filter` and `--skip`",
            ));
        }
        Ok(selection)
    }

    /// Keeps only the core suite, which is harmless, and reports none of it.
    pub(crate) fn keep_for_traffic(&mut self) {
        self.is_traffic_only = true;
        self.cases
            .retain(|case| case.origin == Origin::BuiltIn(Suite::Core));
    }

    /// Refuses a case that reads an environment variable which is not set. The values of the others are private.
    pub(crate) fn check_environment(&self) -> Result<()> {
        let reads = self.cases.iter().flat_map(|case| &case.reads_environment);
        Error::gather(reads.map(|(name, location)| {
            let value = self.environment.get(name).map_err(|why| {
                Error::new(
                    format!("{location}: `${{env.{name}}}`: {why}"),
                    format!("set {name}, or skip the case"),
                )
            })?;
            crate::secrets::note_private(name, &value);
            Ok(())
        }))
        .map(drop)
    }
}
