//! The programs of a Python project.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::documents::Documented;
use super::folder::{Folder, base_name};
use super::program::{
    self, Program, Standing, ends_with_path, is_on_path, keys, mentions_mcp, words,
};
use crate::cli::commands::init::workflow::{Build, PACKAGE_FOLDER, Package};
use crate::json::elements;
use crate::text::regex;
use crate::transport::program::resolve;

const PYPROJECT: &str = "pyproject.toml";
const REQUIREMENTS: &str = "requirements.txt";
const SETUP: &str = "setup.py";

/// A console script, as `setup.py` declares it.
static ENTRY_POINT: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"["']([\w.-]+) *= *([\w.]+:[\w.]+)["']"#));
static IMPORTS_SDK: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^\s*(from|import) (fastmcp|mcp\.server)\b"));
static MAKES_SERVER: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^(mcp|server|app)\b.*= *(FastMCP|MCPServer)\("));
static RUNS: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?m)^(if __name__ *== *["']__main__|\w+\.run\()"#));

pub(super) fn programs(folder: &Folder, documented: &[Documented]) -> Vec<Program> {
    let manifest = [PYPROJECT, SETUP, REQUIREMENTS]
        .into_iter()
        .find(|file| folder.has(file));
    if manifest.is_none() && !folder.is_current() {
        return Vec::new();
    }
    let project = Project::read(folder);
    let base = Program {
        folder: folder.clone(),
        source: folder.path(manifest.unwrap_or("the source")),
        project: project.name().to_owned(),
        uses_sdk: project.uses_sdk(),
        mentions_mcp: mentions_mcp(&project.settings.to_string()),
        ..Program::default()
    };

    let mut found = Vec::new();
    let scripts = project.scripts();
    for (_, names) in program::commands(&scripts, project.name()) {
        let mut script = project.launch(&[&names[0]], Standing::Declared, &base);
        // Where uv is installed, pipx runs it, and uv finds no command by the package's name.
        let outdir =
            format!("pipx run --spec build pyproject-build --wheel --outdir {PACKAGE_FOLDER}");
        script.build.package = project.extra().is_none().then(|| Package {
            command: folder.run(&outdir),
            extension: "whl",
            bin: names[0].clone(),
            arguments: Vec::new(),
        });
        script.names = names;
        found.push(script);
    }
    // With no manifest, the folders below may be other projects.
    let depth = if manifest.is_some() { 3 } else { 0 };
    for inner in folder.tree(depth) {
        let is_nested = |above: &Folder| above.has(PYPROJECT) || above.has(REQUIREMENTS);
        let mut between = inner
            .ancestors()
            .into_iter()
            .take_while(|above| above != folder);
        if between.any(|above| is_nested(&above)) {
            continue;
        }
        let names = inner.entries().into_iter();
        for name in names.filter(|name| name.ends_with(".py") && !name.starts_with("test")) {
            let file = &inner.path(&name)[folder.path("").len()..];
            found.extend(project.source_file(file, documented, &base));
        }
    }
    found
}

struct Project<'a> {
    folder: &'a Folder,
    settings: Value,
}

impl<'a> Project<'a> {
    fn read(folder: &'a Folder) -> Self {
        let settings = folder.manifest(PYPROJECT);
        Self { folder, settings }
    }

    fn poetry(&self) -> &Value {
        &self.settings["tool"]["poetry"]
    }

    fn name(&self) -> &str {
        let name = self.settings["project"]["name"].as_str();
        name.or(self.poetry()["name"].as_str()).unwrap_or_default()
    }

    /// A `pyproject.toml` that only holds the settings of tools cannot be installed.
    fn is_package(&self) -> bool {
        !self.settings["project"].is_null() || !self.poetry().is_null() || self.folder.has(SETUP)
    }

    fn scripts(&self) -> Value {
        let tables = [
            &self.settings["project"]["scripts"],
            &self.poetry()["scripts"],
        ];
        let declared = tables.into_iter().filter_map(Value::as_object).flatten();
        let declared = declared.map(|(name, target)| (name.clone(), target.clone()));
        let setup = self.folder.text(SETUP);
        let in_setup = ENTRY_POINT.captures_iter(&setup);
        let in_setup = in_setup.map(|script| (script[1].to_owned(), Value::from(&script[2])));
        declared.chain(in_setup).collect()
    }

    fn uses_sdk(&self) -> bool {
        lists_sdk(&self.settings["project"]["dependencies"])
            || self.extra().is_some()
            || keys(&self.poetry()["dependencies"]).any(mentions_mcp)
            || mentions_mcp(&self.folder.text(REQUIREMENTS))
            || mentions_mcp(&self.folder.text(SETUP))
    }

    /// The extra that brings the SDK, in a project that has other uses too.
    fn extra(&self) -> Option<&str> {
        let project = &self.settings["project"];
        if lists_sdk(&project["dependencies"]) {
            return None;
        }
        let extras = &project["optional-dependencies"];
        let with_sdk = keys(extras).filter(|name| lists_sdk(&extras[name]));
        with_sdk.min_by_key(|name| elements(&extras[name]).len())
    }

    /// uv installs the scripts only of a project that says how it is built.
    fn uv_has_scripts(&self) -> bool {
        !self.settings["build-system"].is_null() || self.settings["tool"]["uv"]["package"] == true
    }

    /// The program that `file` is, if it could be a server.
    fn source_file(
        &self,
        file: &str,
        documented: &[Documented],
        base: &Program,
    ) -> Option<Program> {
        let text = self.folder.text(file);
        let path = self.folder.path(file);
        let is_installed =
            self.is_package() && (self.uv_has_scripts() || !self.folder.has("uv.lock"));
        let module = module_of(file, is_installed && !text.contains("from src"));
        let launches = documented.iter().map(|launch| &launch.words);
        let mut launches = launches.filter(|words| {
            words
                .iter()
                .any(|word| ends_with_path(word, file) || *word == module)
        });
        let launch = launches.next();
        let is_main = file.ends_with("/__main__.py");
        let imports_sdk = IMPORTS_SDK.is_match(&text);
        let has_usual_name = ["server.py", "main.py"].contains(&base_name(file));
        let runs = is_main || RUNS.is_match(&text);
        let is_candidate = launch.is_some()
            || (imports_sdk && (runs || MAKES_SERVER.is_match(&text)))
            || (base.uses_sdk && (is_main || (has_usual_name && runs)));
        if !is_candidate {
            return None;
        }

        let runner = ["fastmcp", "mcp"].into_iter().find(|runner| {
            launch.is_some_and(|words| {
                words
                    .windows(2)
                    .any(|pair| base_name(&pair[0]) == *runner && pair[1] == "run")
            })
        });
        let own_runner = if text.contains("from fastmcp") {
            "fastmcp"
        } else {
            "mcp"
        };
        let runner = runner.or((!runs && MAKES_SERVER.is_match(&text)).then_some(own_runner));
        let top = module.split('.').next().unwrap_or_default();
        let imports_own_package = module.contains('.')
            && [
                "from .".to_owned(),
                format!("from {top}."),
                format!("from {top} "),
            ]
            .iter()
            .any(|import| text.lines().any(|line| line.starts_with(import)));
        let is_documented_module = launch.is_some_and(|words| words.contains(&module));
        let is_importable = is_installed || self.folder.is_current();
        let command = match runner {
            Some(runner) => vec![runner, "run", &path],
            None if is_importable && (is_main || imports_own_package || is_documented_module) => {
                vec!["python", "-m", &module]
            }
            None => vec!["python", &path],
        };
        let standing = if runs {
            Standing::Runnable
        } else {
            Standing::Possible
        };
        let mut program = if text.contains("# /// script") {
            with_uv(words(&["uv", "run", &path]), Vec::new(), standing, base)
        } else {
            self.launch(&command, standing, base)
        };
        if command[1] == "-m" {
            program.names = vec![module.clone()];
        }
        program.file = Some(file.to_owned());
        program.uses_sdk |= imports_sdk;
        Some(program)
    }

    /// Runs `command` in the project's environment.
    fn launch(&self, command: &[&str], standing: Standing, base: &Program) -> Program {
        let folder = self.folder;
        let is_script = standing == Standing::Declared;
        let has_uv_lock = folder.has(PYPROJECT) && folder.nearest_with(&["uv.lock"]).is_some();
        let in_venv = [".venv", "venv"].into_iter().find(|venv| {
            let program = folder.path(&format!("{venv}/bin/{}", command[0]));
            resolve(program.as_ref(), None, None).is_ok()
        });
        let is_usable = |tool: &str| is_on_path(tool) || in_venv.is_none();
        if has_uv_lock && is_usable("uv") && (!is_script || self.uv_has_scripts()) {
            let mut options = Vec::new();
            if !folder.is_current() {
                options.extend(["--project", folder.as_str()]);
            }
            options.extend(
                self.extra()
                    .into_iter()
                    .flat_map(|extra| ["--extra", extra]),
            );
            let sync = shell_words::join([&["uv", "sync"], &options[..]].concat());
            let command = [&["uv", "run"], &options[..], command].concat();
            return with_uv(words(&command), vec![sync], standing, base);
        }
        if folder.is_current() && folder.has("poetry.lock") && is_usable("poetry") {
            let extras = self
                .extra()
                .map_or(String::new(), |extra| format!(" --extras {extra}"));
            return Program {
                command: words(&[&["poetry", "run"], command].concat()),
                standing,
                is_ready: is_on_path("poetry"),
                build: Build {
                    tools: vec!["run: pipx install poetry"],
                    commands: vec![format!("poetry install{extras}")],
                    package: None,
                },
                ..base.clone()
            };
        }

        let venv = in_venv.unwrap_or(".venv");
        let install = format!("{venv}/bin/pip install {}", self.what_to_install(command));
        let mut build = Build {
            commands: vec![folder.run(&format!("python3 -m venv {venv} && {install}"))],
            ..Build::default()
        };
        let mut command = words(command);
        let is_at_hand = folder.is_current() && is_in_active_environment(&command[0]);
        if in_venv.is_none() && is_at_hand {
            build
                .tools
                .push("run: echo \"$PWD/.venv/bin\" >> \"$GITHUB_PATH\"");
        } else {
            command[0] = folder.path(&format!("{venv}/bin/{}", command[0]));
        }
        Program {
            command,
            standing,
            is_ready: in_venv.is_some() || is_at_hand,
            build,
            ..base.clone()
        }
    }

    /// The arguments of `pip install`. An editable install keeps the launch on the working copy.
    fn what_to_install(&self, command: &[&str]) -> String {
        let runs_a_file = command.iter().any(|word| word.ends_with(".py"));
        let has_requirements = self.folder.has(REQUIREMENTS);
        if has_requirements && (runs_a_file || !self.is_package()) {
            return format!("-r {REQUIREMENTS}");
        }
        if !self.is_package() {
            return "THE_PACKAGES_THAT_IT_IMPORTS".to_owned();
        }
        match self.extra() {
            Some(extra) => format!("-e {}", shell_words::quote(&format!(".[{extra}]"))),
            None => "-e .".to_owned(),
        }
    }
}

/// Elsewhere on the path, `python` lacks the project's dependencies, and its script is likely to be a release.
fn is_in_active_environment(program: &str) -> bool {
    let mut active = ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(std::env::var_os);
    which::which(program)
        .is_ok_and(|path| active.any(|root| !root.is_empty() && path.starts_with(root)))
}

fn with_uv(
    command: Vec<String>,
    commands: Vec<String>,
    standing: Standing,
    base: &Program,
) -> Program {
    Program {
        command,
        standing,
        is_ready: is_on_path("uv"),
        build: Build {
            tools: vec!["run: pipx install uv"],
            commands,
            package: None,
        },
        ..base.clone()
    }
}

fn lists_sdk(dependencies: &Value) -> bool {
    let mut names = elements(dependencies).iter().filter_map(Value::as_str);
    names.any(mentions_mcp)
}

/// `notes.server` of `src/notes/server.py`, if what is in `src` gets installed. Otherwise `src` is a package too.
fn module_of(file: &str, installs_src: bool) -> String {
    let inside = file
        .strip_prefix("src/")
        .filter(|rest| installs_src && rest.contains('/'));
    let path = inside.unwrap_or(file).trim_end_matches(".py");
    path.trim_end_matches("/__main__").replace('/', ".")
}
