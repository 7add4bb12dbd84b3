//! A file in `fixtures/faults` or `fixtures/odd`, and the run that it describes.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{
    Outcome, Sandbox, fault_injector, faulty_target, notebook_target, palace_server,
    proxied_target, repository, sse_target, wrapper_target,
};

pub fn strings(array: &Value) -> Vec<String> {
    let items = array.as_array().into_iter().flatten();
    items.filter_map(Value::as_str).map(str::to_owned).collect()
}

pub struct Fixture {
    path: PathBuf,
    /// The path inside its folder, without `.json`.
    pub name: String,
    /// Null if it is not JSON, which `run` then reports.
    pub file: Value,
}

impl Fixture {
    pub fn all(folder: &str) -> Vec<Self> {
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

    /// The id of the check that it is named after.
    pub fn check(&self) -> &str {
        self.name
            .split_once('.')
            .map_or(&self.name, |(id, _variant)| id)
    }

    /// The wrapper needs the stand-in, and so the sandbox.
    pub fn needs_sandbox(&self) -> bool {
        self.file["wrapper"] == true || self.file["sandbox"] == true
    }

    pub fn suits_this_system(&self) -> bool {
        let systems = self.list("systems");
        systems.is_empty() || systems.iter().any(|system| system == std::env::consts::OS)
    }

    pub fn list(&self, key: &str) -> Vec<String> {
        strings(&self.file[key])
    }

    /// Each case that the probe saves has to find the bug again, and to hold for the correct twin.
    fn probe(&self, sandbox: &Sandbox, bug: &str) -> Result<Outcome, String> {
        let target = if self.file["wrapper"] == true {
            wrapper_target
        } else {
            notebook_target
        };
        let place: &[&str] = if self.needs_sandbox() {
            &[]
        } else {
            &["--live", "--all-tools"]
        };
        let command = |words: &[&str], options: &[String], bug: &str| {
            let words = words
                .iter()
                .chain(&["--format", "json"])
                .map(|word| word.to_string());
            sandbox.run(
                words
                    .chain(options.to_vec())
                    .chain(target(bug))
                    .collect::<Vec<_>>(),
            )
        };
        let options = self.list("run");
        // The tools that the bug does not need would take most of the time.
        let only = self.list("tools");
        let mut words = [&["probe", "--save-failures", "found"], place].concat();
        words.extend(only.iter().flat_map(|tool| ["--only", tool]));
        let outcome = command(&words, &[options.clone(), self.list("probe")].concat(), bug);
        let saved = sandbox.path("found").read_dir().unwrap().count();
        if saved == 0 && !outcome.stdout.contains("no case can say") {
            return Err(format!("no case was saved\n{outcome}"));
        }
        let replay = [
            "run",
            "--suite",
            "none",
            "--cases",
            "found",
            "--allow-writes",
            "--fail-on",
            "advice",
            "--revision",
            "2025-11-25",
        ];
        for (bug, status) in [(bug, 1), ("", 0)].into_iter().filter(|_| saved > 0) {
            let replayed = command(&replay, &options, bug);
            if replayed.status != Some(status) {
                return Err(format!("the saved cases, with the bug {bug:?}\n{replayed}"));
            }
        }
        Ok(outcome)
    }

    /// `defaults` are the options that apply unless the file gives them.
    pub fn run(&self, defaults: &[(&str, &str)]) -> Result<Outcome, String> {
        let sandbox = Sandbox::default();
        for (name, json) in self.file["files"].as_object().into_iter().flatten() {
            sandbox.write(name, format!("{json:#}"));
        }
        if let Some(bug) = self.file["bug"].as_str() {
            return self.probe(&sandbox, bug);
        }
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
            _ if self.file.get("sse").is_some() => {
                sse_target(&self.path, self.file["path"].as_str().unwrap_or("/sse"))
            }
            Some(_) => proxied_target(&self.path, self.file["path"].as_str().unwrap_or("/mcp")),
            None => faulty_target(&self.path),
        };
        let mut target = [target, self.list("server")].concat();
        if let Some(manifest) = self.file.get("package") {
            sandbox.package(
                manifest,
                &format!("exec {}", shell_words::join(&target[1..])),
            );
            target = vec!["--package=package.tgz".into()];
        }
        let command = self.file["command"].as_str().unwrap_or("run");
        // These trials also have to pass where there is no sandbox.
        if command == "probe"
            || options
                .iter()
                .any(|option| option.starts_with("--probe-tool"))
        {
            options.push("--live".into());
        }
        let start = [command, "--format", "json"].map(String::from);
        Ok(sandbox.run([&start[..], &options, &target].concat()))
    }
}
