//! The options of the `cargo test` front.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use super::results::{self, Results, RunError};
use super::trials;
use crate::case::Suite;
use crate::error::Error;
use crate::gate::Host;
use crate::options::values::{Count, RevisionName, Size, SuiteName};
use crate::options::{Command, ConfigChoice, Options, Request};
use crate::protocol::Revision;
use crate::session::Limits;
use crate::settings::Settings;
use crate::verdict::{Status, Stopped};

/// Runs the core suite and your own cases as the trials of a test target that has `harness = false`.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     mcp_conform::Harness::command(["target/debug/my-server"])
///         .expect_tools(["echo"])
///         .cases("tests/mcp")
///         .run()
/// }
/// ```
///
/// Each case is a trial, named after its id with `::` for `/`. The trial `wire-rules`
/// stands for the rules that watch all traffic, and `expectations` for the `expect_` methods.
///
/// A value may hold `${env.NAME}` and `${tmp}`, as on the command line.
#[derive(Debug)]
#[must_use = "nothing is tested until `run` is called"]
pub struct Harness {
    request: Request,
    /// Whether a method has changed something, which `config` would then undo.
    is_adjusted: bool,
    /// The first bad option, which `run` reports.
    error: Option<Error>,
}

/// The lowest status of a finding that fails its trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailOn {
    /// A broken MUST, or an expectation that is not met
    Fail,
    /// Also a broken SHOULD
    Warn,
    /// Also advice
    Advice,
}

impl Harness {
    /// Tests the stdio server that this program and its arguments start.
    pub fn command(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self::new(Options {
            program: words.into_iter().map(Into::into).collect(),
            ..Options::default()
        })
    }

    fn new(options: Options) -> Self {
        Self {
            request: Request::of(Command::Run, options),
            is_adjusted: false,
            error: None,
        }
    }

    /// Tests the server at this Streamable HTTP or HTTP+SSE endpoint, which is running already.
    #[cfg(feature = "http")]
    pub fn url(url: impl Into<String>) -> Self {
        Self::new(Options {
            url: Some(url.into()),
            ..Options::default()
        })
    }

    /// Starts the command once and tests it at this URL, instead of on stdio.
    #[cfg(feature = "http")]
    pub fn listening_at(self, url: impl Into<String>) -> Self {
        self.with(|options| options.url = Some(url.into()))
    }

    /// Sends this header with every request to the URL.
    #[cfg(feature = "http")]
    pub fn header(self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        let line = format!("{}: {}", name.as_ref(), value.as_ref());
        self.with(|options| options.header.push(crate::options::values::Header(line)))
    }

    /// Also trusts the certificate authorities in this PEM file.
    #[cfg(feature = "http")]
    pub fn ca_cert(self, file: impl Into<std::path::PathBuf>) -> Self {
        self.with(|options| options.ca_cert.push(file.into()))
    }

    /// Tests the stdio server in this image, with Docker or else Podman.
    pub fn docker(image: impl Into<String>) -> Self {
        Self::new(Options {
            docker: Some(image.into()),
            ..Options::default()
        })
    }

    /// Tests the server that this `mcp-conform.json` names, with its options.
    pub fn from_config(path: impl AsRef<Path>) -> Self {
        Self::new(Options::default()).config(path)
    }

    /// Takes the options from this `mcp-conform.json`, but keeps the server that was given here.
    /// Call it before the other methods, which then override the file's options or add to them.
    pub fn config(mut self, path: impl AsRef<Path>) -> Self {
        if self.is_adjusted {
            return self.fail(Error::new(
                "`config` would undo the methods before it",
                "call it once, straight after `Harness::command`, `url` or `docker`",
            ));
        }
        self.is_adjusted = true;
        let file = ConfigChoice::Named(path.as_ref().to_owned());
        match Request::new(Command::Run, self.request.options.clone(), &file) {
            Ok(request) if request.options.reference => self.fail(Error::new(
                format!(
                    "{} names the reference server, which only the command holds",
                    path.as_ref().display()
                ),
                "start with `Harness::command`, or run `mcp-conform run`",
            )),
            Ok(request) => Self { request, ..self },
            Err(error) => self.fail(error),
        }
    }

    /// Names the container engine's program, for [`Self::docker`].
    pub fn engine(self, program: impl Into<OsString>) -> Self {
        self.with_image("engine", |options| options.engine = Some(program.into()))
    }

    /// Adds an argument of the engine's `run`, such as `--network=none`, for [`Self::docker`].
    pub fn docker_arg(self, argument: impl Into<OsString>) -> Self {
        self.with_image("docker_arg", |options| {
            options.docker_arg.push(argument.into())
        })
    }

    /// Adds arguments of the program or the image.
    pub fn args(self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.with(|options| {
            options
                .more_arguments
                .extend(words.into_iter().map(Into::into))
        })
    }

    fn with_image(self, method: &str, change: impl FnOnce(&mut Options)) -> Self {
        if self.request.options.docker.is_none() {
            return self.fail(Error::new(
                format!("`{method}` needs an image"),
                "start with `Harness::docker`",
            ));
        }
        self.with(change)
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.request.options);
        self.is_adjusted = true;
        self
    }

    fn fail(mut self, error: Error) -> Self {
        self.error.get_or_insert(error);
        self
    }

    /// Sets a variable in the server's environment.
    pub fn env(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|options| options.env.push((name.into(), value.into())))
    }

    /// Sets the server's working directory.
    pub fn cwd(self, folder: impl Into<PathBuf>) -> Self {
        self.with(|options| options.cwd = Some(folder.into()))
    }

    /// Chooses the built-in suites, which may be none. The default is [`Suite::Core`].
    pub fn suites(self, suites: impl IntoIterator<Item = Suite>) -> Self {
        // With `None` among them, an empty choice does not read as no choice.
        let names = suites
            .into_iter()
            .map(SuiteName::One)
            .chain([SuiteName::None]);
        self.with(|options| options.suite = names.collect())
    }

    /// Adds a case file, or a folder of them.
    pub fn cases(self, path: impl Into<PathBuf>) -> Self {
        self.with(|options| options.cases.push(path.into()))
    }

    /// Sets a variable for cases. Where a case's default is not a string, the text is read as JSON.
    pub fn var(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|options| options.var.push((name.into(), value.into().into())))
    }

    /// Leaves out the cases and rules whose id matches, where `*` is any text.
    pub fn skip(self, glob: impl Into<String>) -> Self {
        self.with(|options| options.skip.push(glob.into()))
    }

    /// Lets cases that the harness wrote repeat their writes on the server's real data. Without this,
    /// one that may write runs in the sandbox, and fails where there is none.
    pub fn allow_writes(self) -> Self {
        self.with(|options| options.allow_writes = true)
    }

    /// Probes with no sandbox, so that the tools reach real data and the network.
    pub fn live(self) -> Self {
        self.with(|options| options.live = true)
    }

    /// Runs every launch in the sandbox, and not only those that are probed.
    pub fn sandbox(self) -> Self {
        self.with(|options| options.sandbox = true)
    }

    /// Lets the server change this real folder or file in the sandbox.
    pub fn writable(self, path: impl Into<PathBuf>) -> Self {
        self.with(|options| options.writable.push(path.into()))
    }

    /// Lets the server connect to this loopback port in the sandbox.
    pub fn allow_connect(self, port: u16) -> Self {
        self.with(|options| options.allow_connect.push(Count(port.into())))
    }

    /// Fails the checks whose id matches if they are skipped.
    pub fn fail_on_skip(self, glob: impl Into<String>) -> Self {
        self.with(|options| options.fail_on_skip.push(glob.into()))
    }

    /// Makes lesser findings fail their trial too. The default is [`FailOn::Fail`].
    pub fn fail_on(self, lowest: FailOn) -> Self {
        let status = match lowest {
            FailOn::Fail => Status::Fail,
            FailOn::Warn => Status::Warn,
            FailOn::Advice => Status::Advice,
        };
        self.with(|options| options.fail_on = Some(status))
    }

    /// Excuses the findings that this file lists. `mcp-conform run --update-baseline` writes it.
    pub fn baseline(self, path: impl Into<PathBuf>) -> Self {
        self.with(|options| options.baseline = Some(path.into()))
    }

    /// Writes the traffic and the stderr of each launch to a file in this folder.
    pub fn transcripts(self, folder: impl Into<PathBuf>) -> Self {
        self.with(|options| options.transcripts = Some(folder.into()))
    }

    /// Tests these revisions, all of which the server has to speak. The default is its newest in each era.
    pub fn revisions(self, revisions: impl IntoIterator<Item = Revision>) -> Self {
        self.with(|options| {
            options.revision = revisions.into_iter().map(RevisionName::One).collect()
        })
    }

    /// Tests every revision that the server speaks.
    pub fn all_revisions(self) -> Self {
        self.with(|options| options.revision = vec![RevisionName::All])
    }

    /// The name that the server has to give.
    pub fn expect_name(self, name: impl Into<String>) -> Self {
        self.with(|options| options.expect_name = Some(name.into()))
    }

    /// The version that the server has to give, such as `3.4.0` or `>=3.4.0`.
    pub fn expect_version(self, requirement: impl AsRef<str>) -> Self {
        match requirement.as_ref().parse() {
            Ok(requirement) => self.with(|options| options.expect_version = Some(requirement)),
            Err(why) => self.fail(Error::new("bad `expect_version`", why)),
        }
    }

    /// Tools that the server has to list.
    pub fn expect_tools(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|options| {
            options
                .expect_tool
                .extend(tools.into_iter().map(Into::into))
        })
    }

    /// How many tools the server has to list at least.
    pub fn min_tools(self, count: usize) -> Self {
        self.with(|options| options.min_tools = Some(count))
    }

    /// How many tokens the tools may come to in a model's context, by estimate.
    pub fn max_tool_tokens(self, count: usize) -> Self {
        self.with(|options| options.max_tool_tokens = Some(count))
    }

    /// Compares the server with a file that `mcp-conform snapshot` wrote. Breaking changes fail `expectations`.
    pub fn contract(self, file: impl Into<PathBuf>) -> Self {
        self.with(|options| options.contract = Some(file.into()))
    }

    /// Adds a host whose limits the tools have to meet. One that makes it reject a tool fails `expectations`.
    pub fn host(self, host: Host) -> Self {
        self.with(|options| options.host.push(host))
    }

    /// Really calls this tool, with valid and invalid arguments generated from its schema, in the trial `expectations`.
    pub fn probe_tool(self, name: impl Into<String>) -> Self {
        self.with(|options| options.probe_tool.push(name.into()))
    }

    /// Probes what `mcp-conform probe` does: read-only tools, prompts and resource templates.
    pub fn probe_read_only(self) -> Self {
        self.with(|options| options.probes_read_only = true)
    }

    /// Probes every tool. The server's data has to be disposable.
    pub fn probe_all_tools(self) -> Self {
        let harness = self.probe_read_only();
        harness.with(|options| options.all_tools = true)
    }

    /// Gives probing a value for an argument, named as `ARGUMENT` or `TOOL.ARGUMENT`.
    pub fn probe_example(
        self,
        name: impl Into<String>,
        value: impl Into<serde_json::Value>,
    ) -> Self {
        self.with(|options| options.example.push((name.into(), value.into())))
    }

    /// Has probing check that a write outlasts a restart of the server.
    pub fn probe_persistence(self) -> Self {
        self.with(|options| options.persistent = true)
    }

    /// Varies the arguments that [`Self::probe_tool`] generates. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        self.with(|options| options.seed = Some(seed))
    }

    /// How long a reply may take. The default is 10 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|options| options.timeout = Some(timeout.min(LONGEST_WAIT)))
    }

    /// How long the first reply may take. The default is 60 s.
    pub fn startup_timeout(self, timeout: Duration) -> Self {
        self.with(|options| options.startup_timeout = Some(timeout.min(LONGEST_WAIT)))
    }

    /// How many launches of built-in cases may run at once. Your own cases always run one at a time.
    pub fn jobs(self, jobs: usize) -> Self {
        self.with(|options| options.jobs = Some(Count(jobs.max(1))))
    }

    /// Gives every case a fresh process.
    pub fn isolate(self) -> Self {
        self.with(|options| (options.isolate, options.quick) = (true, false))
    }

    /// The largest message that is read, in bytes. The default is 16 MiB.
    pub fn max_message(self, bytes: usize) -> Self {
        self.with(|options| options.max_message = Some(Size(bytes)))
    }

    /// The deepest nesting that is read, up to 10,000. The default is 512.
    pub fn max_depth(self, levels: usize) -> Self {
        self.with(|options| options.max_depth = Some(Count(levels.min(Limits::DEEPEST))))
    }

    /// The most pages of one list that are read. The default is 20,000.
    pub fn max_pages(self, pages: usize) -> Self {
        self.with(|options| options.max_pages = Some(Count(pages)))
    }

    /// Allows a server's schemas this many times the usual size, steps and time, up to 100. The default is 1.
    pub fn schema_budget(self, factor: usize) -> Self {
        self.with(|options| options.schema_budget = Some(Count(factor)))
    }

    /// Reads libtest's command line, runs the selected trials and gives the status for `main` to return.
    #[must_use = "return it from `main`, or failures are lost"]
    pub fn run(self) -> ExitCode {
        let outcome = self.run_with(trials::run);
        outcome.unwrap_or_else(|stopped| {
            let _ = writeln!(std::io::stderr(), "{stopped}");
            stopped.exit().into()
        })
    }

    /// Runs the checks and returns their results, for an ordinary `#[test]`. It reads no command line and prints nothing.
    ///
    /// ```no_run
    /// let results = mcp_conform::Harness::command(["target/debug/my-server"]).results()?;
    /// results.assert_green();
    /// # Ok::<(), mcp_conform::RunError>(())
    /// ```
    pub fn results(self) -> Result<Results, RunError> {
        self.run_with(results::run).map_err(RunError)
    }

    fn run_with<T>(
        self,
        run: impl FnOnce(&Settings, &Options) -> Result<T, Stopped>,
    ) -> Result<T, Stopped> {
        if let Some(error) = self.error {
            return Err(error.into());
        }
        #[cfg_attr(not(feature = "cli"), allow(unused_mut))]
        let mut prepared = self.request.resolve()?.prepare()?;
        // A test must not pass only on the machine that has a stored login.
        #[cfg(feature = "cli")]
        prepared
            .settings
            .login
            .take_if(|login| login.mode == crate::oauth::Mode::Stored);
        run(&prepared.settings, &prepared.options)
    }
}

/// As good as no watchdog, and safe to add to an instant.
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 86_400);
