//! Every check fires for its fault, and none for an odd but legal server. See `fixtures/README.md`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde_json::Value;

use crate::http::proxied_target;
use crate::support::{
    Outcome, Report, Sandbox, fault_injector, faulty_target, palace_server, repository,
};

const AT_ONCE: usize = 4;
const MOST_FAILING_IDS: usize = 3;
const SUITES: [&str; 3] = ["core", "palace", "sdk"];

#[test]
fn checks_and_faults_pair_up() {
    let (checks, faults) = (newest_revisions(), Fixture::all("faults"));
    let unpaired = (checks.keys())
        .filter(|id| !faults.iter().any(|fault| fault.check() == *id))
        .map(|id| format!("write fixtures/faults/{id}.json"));
    let stray = (faults.iter())
        .filter(|fault| !checks.contains_key(fault.check()))
        .map(|fault| format!("fixtures/faults/{}.json names no check", fault.name));
    assert_none(unpaired.chain(stray).collect());
}

#[test]
fn each_fault_fires_its_check() {
    let checks = newest_revisions();
    judge_each("faults", |fault| {
        let id = fault.check();
        let revision = checks.get(id).ok_or("names no check")?;
        let mut defaults = vec![("--revision", revision.as_str())];
        match SUITES
            .into_iter()
            .find(|suite| id.split('/').next() == Some(suite))
        {
            Some(suite) => defaults.push(("--suite", suite)),
            None if fault.file.get("case").is_some() => defaults.push(("--suite", "none")),
            None => {}
        }
        fault.run(&defaults, |_, report| fired(fault, report))
    });
}

#[test]
fn odd_servers_pass() {
    judge_each("odd", |odd| {
        let allowed = odd.list("advice");
        odd.run(&[], |outcome, report| {
            match (report.findings())
                .find(|found| found.status != "advice" || !allowed.contains(&found.id))
            {
                Some(found) => Err(format!("{} raised a false alarm", found.id)),
                None if outcome.status != Some(0) => Err("the run is not green".into()),
                None => Ok(()),
            }
        })
    });
}

fn fired(fault: &Fixture, report: &Report) -> Result<(), String> {
    let id = fault.check();
    let status = fault.file["status"].as_str();
    let says = fault.file["says"].as_str().unwrap_or_default();
    let as_expected = report.findings().any(|found| {
        found.id == id && status.is_none_or(|s| found.status == s) && found.message.contains(says)
    });
    let failing = report.ids("fail");
    if !as_expected {
        let got: Vec<_> = report.of(id).iter().map(ToString::to_string).collect();
        let status = status.unwrap_or("a finding");
        Err(format!("expected {status} that says {says:?}, got {got:?}"))
    } else if failing.len() > MOST_FAILING_IDS {
        Err(format!("one fault fails {} ids", failing.len()))
    } else if failing.contains(&id) && failing[0] != id {
        Err(format!("{} is blamed first", failing[0]))
    } else {
        Ok(())
    }
}

/// Each built-in check, with the newest revision that it applies to.
fn newest_revisions() -> BTreeMap<String, String> {
    let listing = Sandbox::default().run(["list", "--format", "json"]).json();
    let checks = listing["checks"]
        .as_array()
        .expect("the listing has checks");
    assert!(!checks.is_empty(), "the listing is empty");
    let entry = |check: &Value| {
        let newest = strings(&check["revisions"]).into_iter().max();
        Some((check["id"].as_str()?.to_owned(), newest?))
    };
    (checks.iter())
        .map(|check| entry(check).unwrap_or_else(|| panic!("no id or no revision in {check}")))
        .collect()
}

/// Judges the files that `FAULT` selects, and reports all problems together.
fn judge_each(folder: &str, judge: impl Fn(&Fixture) -> Result<(), String> + Sync) {
    let filter = std::env::var("FAULT").unwrap_or_default();
    let selected = |folder: &str| {
        let mut fixtures = Fixture::all(folder);
        fixtures.retain(|fixture| format!("{folder}/{}.json", fixture.name).contains(&filter));
        fixtures
    };
    assert!(
        selected("faults").len() + selected("odd").len() > 0,
        "FAULT={filter} selects no file"
    );
    let queue = Mutex::new(selected(folder));
    let next = || queue.lock().unwrap().pop();
    let problems = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(fixture) = next() {
                    if let Err(problem) = judge(&fixture) {
                        let problem = format!("{folder}/{}.json: {problem}", fixture.name);
                        problems.lock().unwrap().push(problem);
                    }
                }
            });
        }
    });
    assert_none(problems.into_inner().unwrap());
}

fn assert_none(mut problems: Vec<String>) {
    problems.sort();
    assert!(
        problems.is_empty(),
        "{} problems:\n{}",
        problems.len(),
        problems.join("\n")
    );
}

/// A skip that names a finding which the report lacks would hide a fault.
fn blockers_are_reported(report: &Report) -> Result<(), String> {
    let mut blockers = (report.0.iter()).filter_map(|one| one.message.strip_prefix("blocked by "));
    match blockers.find(|blocker| report.findings().all(|found| found.id != *blocker)) {
        Some(blocker) => Err(format!("{blocker} blocks a check, but has no finding")),
        None => Ok(()),
    }
}

fn strings(array: &Value) -> Vec<String> {
    let items = array.as_array().into_iter().flatten();
    items.filter_map(Value::as_str).map(str::to_owned).collect()
}

struct Fixture {
    path: PathBuf,
    /// The path inside its folder, without `.json`.
    name: String,
    /// Null if it is not JSON, which `run` then reports.
    file: Value,
}

impl Fixture {
    fn all(folder: &str) -> Vec<Self> {
        let mut fixtures = Vec::new();
        Self::collect(&repository("fixtures").join(folder), "", &mut fixtures);
        fixtures
    }

    fn collect(folder: &Path, prefix: &str, fixtures: &mut Vec<Self>) {
        for entry in std::fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = format!("{prefix}{}", path.file_name().unwrap().display());
            if path.is_dir() {
                Self::collect(&path, &format!("{name}/"), fixtures);
            } else if let Some(name) = name.strip_suffix(".json").map(str::to_owned) {
                let file =
                    serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap_or_default();
                fixtures.push(Self { path, name, file });
            }
        }
    }

    fn check(&self) -> &str {
        self.name
            .split_once('.')
            .map_or(&self.name, |(id, _variant)| id)
    }

    fn list(&self, key: &str) -> Vec<String> {
        strings(&self.file[key])
    }

    /// `defaults` are the options that apply unless the file gives them.
    fn run(
        &self,
        defaults: &[(&str, &str)],
        judge: impl Fn(&Outcome, &Report) -> Result<(), String>,
    ) -> Result<(), String> {
        let sandbox = Sandbox::default();
        // An injector that refuses its file looks like a server that crashes at start.
        let loaded = Outcome::of(
            sandbox
                .command(fault_injector())
                .arg("--check")
                .arg(&self.path),
        );
        if loaded.status != Some(0) {
            return Err(loaded.stderr);
        }

        let mut options = self.list("run");
        for (option, value) in defaults {
            if !options
                .iter()
                .any(|given| given.split('=').next() == Some(option))
            {
                options.extend([option.to_string(), value.to_string()]);
            }
        }
        if let Some(case) = self.file.get("case") {
            sandbox.write("cases/provoke.json", format!("{case:#}"));
            options.extend(["--cases".into(), "cases".into()]);
        }
        if let Some([_, file]) = options
            .array_windows()
            .find(|[name, _]| name == "--contract")
        {
            let snapshot = ["snapshot", "--out", file, "--", &palace_server()].map(String::from);
            let recorded = sandbox.run([&snapshot[..], &self.list("server")].concat());
            if recorded.status != Some(0) {
                return Err(format!("no contract: {recorded}"));
            }
        }
        let target = match self.file.get("http") {
            Some(_) => proxied_target(&self.path, self.file["path"].as_str().unwrap_or("/mcp")),
            None => faulty_target(&self.path),
        };
        let target = [target, self.list("server")].concat();
        let outcome = sandbox.run_json(&options, &target);
        (outcome.try_report())
            .map_or(Err("no report".into()), |report| {
                blockers_are_reported(&report).and_then(|()| judge(&outcome, &report))
            })
            .map_err(|problem| format!("{problem}\n  with {}: {outcome}", options.join(" ")))
    }
}
