//! `list`, `explain` and `check`, which start no server.

use std::fmt::Write;
use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};

use crate::case::{self, Case, Origin, Suite};
use crate::error::{Error, Result};
use crate::options::Resolved;
use crate::options::values::Format;
use crate::plan::{Catalog, Globs};
use crate::protocol::{Era, Level, Requirement, Revisions, TransportKind};
use crate::rules::Rule;
use crate::run_log::CheckKind;
use crate::settings::Settings;
use crate::text::{self, inert};

#[derive(Debug, Args)]
pub(super) struct ListArgs {
    /// A table, or JSON
    #[arg(long, value_enum, default_value_t = Format::Pretty)]
    pub format: Format,
}

#[derive(Debug, Args)]
pub(super) struct ExplainArgs {
    /// The id of a case, a rule or a requirement
    pub id: String,
}

#[derive(Debug, Args)]
pub(super) struct CheckArgs {
    /// Case files or folders [default: the configuration's]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

/// A case or a rule, in the terms that they share.
struct CaseOrRule<'a> {
    id: &'a str,
    kind: CheckKind,
    title: &'a str,
    /// The highest, where it differs by revision.
    level: Level,
    revisions: Revisions,
    transports: Vec<TransportKind>,
    requirements: Vec<&'static Requirement>,
    hint: Option<&'a str>,
    racy: bool,
    case: Option<&'a Case>,
}

impl<'a> CaseOrRule<'a> {
    fn of_case(case: &'a Case) -> Self {
        let revisions = case.requires.revisions;
        Self {
            id: &case.id,
            kind: CheckKind::Case,
            title: &case.title,
            level: revisions
                .iter()
                .map(|revision| case.level.at(revision).unwrap_or(Level::Must))
                .max()
                .unwrap_or(Level::Must),
            revisions,
            transports: case.requires.transports.clone(),
            requirements: case.rules.clone(),
            hint: case.hint.as_deref(),
            racy: case.racy,
            case: Some(case),
        }
    }

    fn of_rule(rule: &'static Rule) -> Self {
        let scope = rule.scope();
        Self {
            id: rule.id,
            kind: CheckKind::Rule,
            title: rule.title,
            level: scope.level,
            revisions: scope.revisions,
            transports: scope.transports.to_vec(),
            requirements: rule.requirements(),
            hint: Some(rule.hint),
            racy: rule.racy,
            case: None,
        }
    }

    fn all(catalog: &'a Catalog) -> impl Iterator<Item = Self> {
        catalog
            .cases
            .iter()
            .map(Self::of_case)
            .chain(catalog.rules.iter().map(|rule| Self::of_rule(rule)))
    }

    fn transport_names(&self) -> Vec<&'static str> {
        self.transports
            .iter()
            .map(|transport| transport.name())
            .collect()
    }

    fn revisions_at(&self, level: Level) -> Revisions {
        let level_in = |revision| match self.case {
            Some(case) => case.level.at(revision).unwrap_or(Level::Must),
            None => self.level,
        };
        let revisions = self.revisions.iter().filter(|it| level_in(*it) == level);
        revisions
            .map(Revisions::only)
            .fold(Revisions::NONE, Revisions::union)
    }

    fn to_json(&self) -> Value {
        json!({
            "id": self.id,
            "kind": self.kind.name(),
            "title": self.title,
            "level": self.level.name(),
            "revisions": self.revisions.iter().map(|revision| revision.as_str()).collect::<Vec<_>>(),
            "transports": self.transport_names(),
            "rules": self.requirements.iter().map(|row| row.id).collect::<Vec<_>>(),
            "racy": self.racy,
        })
    }

    fn explain(&self) -> String {
        let (id, kind, title) = (inert(self.id), self.kind.name(), inert(self.title));
        let mut out = format!("{id} ({kind})\n{title}\n\n");
        let mut row = |label: &str, content: &str| {
            let _ = writeln!(out, "{label:>10}  {}", inert(content));
        };
        if let Some(description) = self.case.and_then(|case| case.description.as_deref()) {
            row("about", description);
        }
        for level in Level::ALL {
            let revisions = self.revisions_at(level);
            if revisions != Revisions::NONE {
                let level = level.name();
                row("level", &format!("{level} (revisions: {revisions})"));
            }
        }
        row("transport", &self.transport_names().join(", "));
        for requirement in &self.requirements {
            let link = requirement.link(Era::Modern.newest());
            row("rule", &format!("{}: {link}", requirement.id));
        }
        if let Some(hint) = self.hint {
            row("hint", hint);
        }
        if self.racy {
            row(
                "note",
                "it depends on timing, so its verdict may vary between runs",
            );
        }
        if let Some(case) = self.case {
            row("file", &case.location.file);
            if let Origin::BuiltIn(suite) = case.origin {
                let _ = write!(out, "\n{}", suite.text_of(&case.id).unwrap_or_default());
            }
        }
        out
    }
}

/// With every suite, unless the options choose some.
fn load(resolved: &Resolved) -> Result<Catalog> {
    let mut settings = Settings {
        suites: Suite::ALL.to_vec(),
        ..Settings::default()
    };
    resolved.select(&mut settings);
    Catalog::load(&settings)
}

pub(super) fn list(args: &ListArgs, resolved: &Resolved) -> Result<String> {
    let catalog = load(resolved)?;
    let options = &resolved.options;
    let (filter, skip) = (Globs::new(&options.filter), Globs::new(&options.skip));
    filter.require_matches("--filter", &catalog.ids())?;
    let entries: Vec<CaseOrRule<'_>> = CaseOrRule::all(&catalog)
        .filter(|entry| (filter.is_empty() || filter.matches(entry.id)) && !skip.matches(entry.id))
        .collect();
    if args.format == Format::Json {
        return Ok(format!(
            "{:#}\n",
            json!({"format": 1, "checks": entries.iter().map(CaseOrRule::to_json).collect::<Vec<_>>()})
        ));
    }
    let longest = entries.iter().map(|entry| entry.id.len()).max();
    let width = longest.unwrap_or(0).min(60);
    let line = |entry: &CaseOrRule<'_>| {
        let (id, title) = (inert(entry.id), inert(entry.title));
        let (kind, level) = (entry.kind.name(), entry.level.name());
        format!("{id:width$}  {kind}  {level:6}  {title}\n")
    };
    Ok(entries.iter().map(line).collect())
}

pub(super) fn explain(args: &ExplainArgs, resolved: &Resolved) -> Result<String> {
    let catalog = load(resolved)?;
    let id = args.id.as_str();
    if let Some(entry) = CaseOrRule::all(&catalog).find(|entry| entry.id == id) {
        return Ok(entry.explain());
    }
    let Some(requirement) = Requirement::find(id) else {
        let fix = match text::nearest(id, catalog.ids(), 3) {
            near if near.is_empty() => "`mcp-conform list` shows the ids".to_owned(),
            near => format!("the nearest are {}", text::some_of(&near, 3)),
        };
        return Err(Error::new(
            format!("no case or rule has the id `{id}`"),
            fix,
        ));
    };
    let checks: Vec<String> = CaseOrRule::all(&catalog)
        .filter(|entry| entry.requirements.iter().any(|row| row.id == id))
        .map(|entry| entry.explain())
        .collect();
    let judged = if checks.is_empty() {
        format!(
            "No built-in check judges it (observable: {}).",
            requirement.observable
        )
    } else {
        format!("It is judged by:\n\n{}", checks.join("\n"))
    };
    let link = requirement.link(Era::Modern.newest());
    Ok(format!(
        "{id} is a requirement at the level {} (revisions: {})\n{link}\n{}\n",
        requirement.level.name(),
        requirement.revisions,
        judged.trim_end()
    ))
}

pub(super) fn check(resolved: &Resolved) -> Result<String> {
    let paths = &resolved.options.cases;
    if paths.is_empty() {
        return Err(Error::new(
            "there is nothing to check",
            "name case files or folders, or list them under `cases` in mcp-conform.json",
        ));
    }
    let vars = resolved.options.var.iter().cloned().collect();
    case::check_overrides(&vars)?;
    let cases = Error::gather(paths.iter().map(|path| case::load_path(path, &vars)))?;
    Ok(format!(
        "{} checked, no errors\n",
        text::count(cases.iter().map(Vec::len).sum(), "case")
    ))
}
