//! Telling how a project's server is launched.
//!
//! Manifests say which programs there are. The project's own documents say which of them is the server, and what
//! it has to be given. A launch that no document bears out is a guess, and comes with a question.

mod arguments;
mod compiled;
mod docker;
mod documents;
mod folder;
mod node;
mod program;
mod python;
mod registry;

use serde_json::{Value, json};

use super::workflow::Build;
use crate::transport;
use crate::{secrets, text};
use arguments::{Given, Mention};
use documents::Documented;
use folder::Folder;
pub(super) use folder::place_in_repository;
use program::{Program, Standing, bare_name};
use registry::Releases;

/// As deep as `src/servers/notes`.
const MEMBER_DEPTH: usize = 3;

const MANIFESTS: [&str; 6] = [
    "package.json",
    "pyproject.toml",
    "setup.py",
    "requirements.txt",
    "Cargo.toml",
    "go.mod",
];

const NAME_IT: &str = "mcp-conform init --force --cmd \"COMMAND LINE\"";
const TO_CORRECT: &str =
    "If not: mcp-conform init --force --cmd \"COMMAND LINE\", with --url URL for HTTP";

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) enum Readiness {
    Ready,
    NotBuilt,
    /// A launch could fetch or reach something that the user does not mean.
    #[default]
    NotToBeLaunched,
}

#[derive(Debug, Default)]
pub(super) struct Proposal {
    /// Keys of `mcp-conform.json`, the target first. Empty if the user has to name the server.
    pub options: Vec<(&'static str, Value)>,
    pub env: Vec<(String, String)>,
    /// The files that it was told from.
    pub source: String,
    /// The variables that the project's documents give the server.
    pub needed: Vec<String>,
    /// The variables that they set to a plain value, as `K=V`.
    pub settings: Vec<String>,
    /// Each variable in the command that stands for a document's example, with that example.
    pub examples: Vec<(String, String)>,
    pub build: Build,
    pub readiness: Readiness,
    /// What only the user can tell, unless a launch settles it.
    pub question: Option<String>,
    /// What only the user can tell, even if the server answers.
    pub lasting_question: Option<String>,
    /// The folders that have other servers.
    pub others: Vec<String>,
}

impl Proposal {
    fn new(target: (&'static str, Value), given: Given, source: String) -> Self {
        let source = match given.source {
            document if document.is_empty() || document == source => source,
            document => format!("{source} and {document}"),
        };
        Self {
            options: vec![target],
            env: given.env,
            source,
            needed: given.needed,
            settings: given.settings,
            examples: given.examples,
            ..Self::default()
        }
    }

    fn asking(question: String) -> Self {
        Self {
            question: Some(question),
            ..Self::default()
        }
    }
}

/// A program, and what the documents say about it.
struct Candidate {
    program: Program,
    given: Option<Given>,
    is_in_registry: bool,
}

/// What a folder says about launching.
struct Documents {
    folder: Folder,
    launches: Vec<Documented>,
    releases: Releases,
}

impl Documents {
    fn read(folder: Folder) -> Self {
        Self {
            launches: documents::launches(&folder),
            releases: registry::read(&folder),
            folder,
        }
    }
}

/// All that the repository shows from the current folder.
pub(super) struct Survey {
    candidates: Vec<Candidate>,
    /// Those of the current folder come first.
    documents: Vec<Documents>,
}

impl Survey {
    pub(super) fn take() -> Self {
        let here = Folder::default();
        let mut members = here.tree(MEMBER_DEPTH);
        members
            .retain(|folder| folder.is_current() || MANIFESTS.iter().any(|file| folder.has(file)));
        let above = here.ancestors().into_iter().skip(1);
        let folders = members.iter().cloned().chain(above);
        let documents: Vec<Documents> = folders.map(Documents::read).collect();

        let mut candidates = Vec::new();
        for Documents {
            folder, launches, ..
        } in &documents[..members.len()]
        {
            // The README at the top may be the only one, and give the path of a member's script.
            let from_top = documents[0].launches.iter().filter(|launch| {
                let mut words = launch.words.iter();
                !folder.is_current() && words.any(|word| word.contains(folder.as_str()))
            });
            let launches: Vec<Documented> = launches.iter().chain(from_top).cloned().collect();
            let programs = [
                python::programs(folder, &launches),
                node::programs(folder, &launches),
                compiled::rust(folder),
                compiled::go(folder),
            ];
            let programs = programs.into_iter().flatten();
            candidates.extend(programs.map(|program| Candidate::new(program, &documents)));
        }
        // Most members of a workspace are libraries, tools or web sites.
        candidates.retain(|one| {
            let program = &one.program;
            program.folder.is_current()
                || one.given.is_some()
                || (program.uses_sdk && program.standing > Standing::Possible)
        });
        Self {
            candidates,
            documents,
        }
    }

    /// The working copy comes before a build or a release of it.
    pub(super) fn propose(mut self) -> Proposal {
        let here = self.documents.swap_remove(0);
        let is_about_mcp = |one: &Candidate| {
            one.given.is_some() || one.program.uses_sdk || one.program.mentions_mcp
        };
        if !self.candidates.iter().any(is_about_mcp) {
            if here.folder.has(docker::FILE) {
                return docker::propose(&here.folder, &here.launches);
            }
            if let Some(release) = release(&here.releases) {
                return release;
            }
        }
        let likely = self.likely();
        match likely[..] {
            [] => Proposal::asking(format!("found no server, so name yours: {NAME_IT}")),
            [only] => {
                let chosen = self.candidates.swap_remove(only);
                self.proposal_of(chosen, &here)
            }
            _ => self.ask_which(&likely),
        }
    }

    /// How the server of this command is built and packed.
    pub(super) fn build_of(&self, command: &[String]) -> Build {
        let likely = self.likely();
        let in_order = likely
            .iter()
            .map(|at| &self.candidates[*at])
            .chain(&self.candidates);
        for Candidate { program, .. } in in_order {
            if let Some(arguments) = program.arguments_in(command, &Folder::default()) {
                return program.build.clone().with_arguments(arguments);
            }
        }
        // The command is one of the user's own, so nothing says what the installed program would be given.
        let build = likely
            .first()
            .map(|at| self.candidates[*at].program.build.clone());
        Build {
            package: None,
            ..build.unwrap_or_default()
        }
    }

    /// The places of the candidates that may be the server. Each sign narrows them down, unless none has it.
    fn likely(&self) -> Vec<usize> {
        let mut likely: Vec<usize> = (0..self.candidates.len()).collect();
        let narrow = |likely: &mut Vec<usize>, sign: fn(&Candidate) -> bool| {
            if likely.iter().any(|at| sign(&self.candidates[*at])) {
                likely.retain(|at| sign(&self.candidates[*at]));
            }
        };
        narrow(&mut likely, |one| one.given.is_some());
        narrow(&mut likely, |one| one.program.uses_sdk);
        narrow(&mut likely, |one| one.is_in_registry);
        narrow(&mut likely, |one| {
            one.program.mentions_mcp || one.program.uses_sdk
        });
        narrow(&mut likely, |one| one.program.folder.is_current());
        // Among the servers of several folders, a name decides nothing.
        if self.folders_of(&likely).len() > 1 {
            return likely;
        }
        narrow(&mut likely, |one| {
            one.program.standing == Standing::Declared
        });
        narrow(&mut likely, |one| {
            one.program.standing == Standing::Runnable
        });
        narrow(&mut likely, |one| one.program.name().contains("mcp"));
        narrow(&mut likely, |one| {
            bare_name(one.program.name()) == bare_name(&one.program.project)
        });
        narrow(&mut likely, |one| one.program.name().contains("server"));
        likely
    }

    fn folders_of(&self, places: &[usize]) -> Vec<&str> {
        let folders = places
            .iter()
            .map(|at| self.candidates[*at].program.folder.as_str());
        let mut folders: Vec<&str> = folders.collect();
        folders.dedup();
        folders
    }

    /// None is launched: it might be a migration.
    fn ask_which(&self, likely: &[usize]) -> Proposal {
        let folders = self.folders_of(likely);
        if folders.len() > 1 {
            let shown = text::some_of(&folders, 10);
            let question = format!(
                "which server? Run `mcp-conform init` in one of {shown}, or name it here: {NAME_IT}"
            );
            return Proposal {
                others: program::words(&folders),
                ..Proposal::asking(question)
            };
        }
        let commands = likely
            .iter()
            .map(|at| &self.candidates[*at].program.command);
        let commands: Vec<String> = commands.map(shell_words::join).collect();
        let commands = text::some_of(&commands, 10);
        Proposal::asking(format!(
            "which of {commands} is the server? Name it: {NAME_IT}"
        ))
    }

    fn proposal_of(&self, candidate: Candidate, here: &Documents) -> Proposal {
        let program = candidate.program;
        let is_documented = candidate.given.is_some();
        let mut given = candidate.given.unwrap_or_default();
        if !is_documented && program.standing == Standing::Declared && here.folder.has(docker::FILE)
        {
            given.arguments = docker::mode_shown(&here.launches);
        }
        let left_out = secrets::mask(&program.left_out(&given.start).join(" ")).into_owned();
        // `server.json` says what is required, while a `.env.example` also has what only developers use.
        if given.needed.is_empty() && !candidate.is_in_registry {
            given.needed = transport::documented_keys(program.folder.as_str().as_ref(), &[]);
        }
        let also_shown = given.also_shown.take();
        let mut command = [&program.command[..], &given.arguments].concat();
        command.pop_if(|last| last == "--");
        let build = program.build.with_arguments(&given.arguments);
        let mut proposal = Proposal::new(("cmd", json!(command)), given, program.source);
        proposal.build = build;
        proposal.readiness = if program.is_ready {
            Readiness::Ready
        } else {
            Readiness::NotBuilt
        };
        if program.compiles {
            proposal.options.push(("startup-timeout", json!("10m")));
        }
        let others = self.candidates.iter().filter(|other| {
            other.given.is_some()
                && other.program.uses_sdk
                && other.program.folder != program.folder
        });
        proposal.others = others
            .map(|other| other.program.folder.as_str().to_owned())
            .collect();
        proposal.others.dedup();

        let asking = |doubt: &str| Some(format!("is that right? {doubt}. {TO_CORRECT}"));
        if !program.uses_sdk {
            proposal.lasting_question =
                asking("It depends on no MCP SDK, so it may only fetch or wrap the real server");
        }
        let url = documents::local_url(&program.folder).filter(|_| !is_documented);
        let doubt = if let Some(url) = url {
            proposal.options.insert(1, ("url", json!(url)));
            proposal.readiness = Readiness::NotToBeLaunched;
            "The README has that address, but no host's configuration with the command"
        } else if !is_documented {
            "No document here shows a host launching it, so it is a guess that it speaks stdio like this"
        } else if !left_out.is_empty() {
            &format!("A document starts it with `{left_out}`, which this launch lacks")
        } else if let Some(shown) = also_shown {
            &format!("That is all that server.json requires, but it is given {shown}")
        } else {
            return proposal;
        };
        proposal.question = asking(doubt);
        proposal
    }
}

impl Candidate {
    fn new(program: Program, documents: &[Documents]) -> Self {
        let ancestors = program.folder.ancestors();
        let nearest_first = ancestors.iter().filter_map(|folder| {
            documents
                .iter()
                .find(|documents| documents.folder == *folder)
        });
        let (mut declared, mut shown): (Vec<Mention<'_>>, Vec<Mention<'_>>) = Default::default();
        for Documents {
            launches, releases, ..
        } in nearest_first
        {
            // An image's entry point has arguments of its own, so its launch says little about the program's.
            let packages = releases
                .packages
                .iter()
                .filter(|package| !package.is_image());
            let packages = packages.map(|package| &package.launch);
            declared.extend(packages.filter_map(|launch| mention(&program, launch)));
            let launches = launches.iter().filter(|launch| !launch.runs_an_image());
            shown.extend(launches.filter_map(|launch| mention(&program, launch)));
        }
        Self {
            given: Given::from(declared.first().copied(), &shown),
            is_in_registry: !declared.is_empty(),
            program,
        }
    }
}

fn mention<'a>(program: &Program, launch: &'a Documented) -> Option<Mention<'a>> {
    let arguments = program.arguments_in(&launch.words, &launch.folder)?;
    let is_for_http = |word: &String| {
        let value = word.rsplit(['=', '-']).next().unwrap_or_default();
        ["http", "sse"].contains(&value)
    };
    let transports = launch
        .env
        .iter()
        .filter(|(name, _)| name.contains("TRANSPORT"));
    let mut choices = arguments.iter().chain(transports.map(|(_, value)| value));
    (!choices.any(is_for_http)).then_some((launch, arguments))
}

/// It is not launched, since that would download or contact something unasked.
fn release(releases: &Releases) -> Option<Proposal> {
    let source = registry::FILE.to_owned();
    let package = releases
        .packages
        .iter()
        .find(|package| !package.runner.is_empty());
    let mut proposal = match package {
        Some(package) => {
            let (name, arguments) = package.launch.words.split_first()?;
            let given = Given::from(Some((&package.launch, arguments)), &[])?;
            if package.is_image() {
                docker::of_image(name, given, source)
            } else {
                let command = [
                    &package.runner[..],
                    std::slice::from_ref(name),
                    &given.arguments,
                ];
                let command = json!(command.concat());
                Proposal::new(("cmd", command), given, source)
            }
        }
        None => Proposal::new(
            ("url", json!(releases.url.as_ref()?)),
            Given::default(),
            source,
        ),
    };
    proposal.question = Some(format!(
        "is that right? It is the published server, and not this working copy. {TO_CORRECT}"
    ));
    Some(proposal)
}
