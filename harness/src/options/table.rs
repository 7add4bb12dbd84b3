//! Every option. A row is its help, its field, and the commands that it affects; `spec.rs` explains the rest.
//! The field's name, with `-` for `_`, is both the flag and the key of `mcp-conform.json`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::needs::*;
use super::spec::Command::{self, *};
use super::spec::{of, options};
use super::values::{
    CommandLine, Count, Format, Header, HostFormat, RevisionName, Size, SuiteName,
};
use crate::gate::{Directory, Host};
use crate::json::schema::Budget;
use crate::pattern::VersionRequirement;
use crate::protocol::TransportKind;
use crate::session::Limits;
use crate::verdict::Status;

/// The commands that reach a server.
pub(super) const CONNECTING: &[Command] = &[Run, Probe, Smoke, Snapshot, Tools, Call, Bridge];
const CONNECTING_OR_LOGIN: &[Command] = &[Run, Probe, Smoke, Snapshot, Tools, Call, Bridge, Login];
const CONNECTING_OR_LOADING: &[Command] = &[
    Run, Probe, Smoke, Snapshot, Tools, Call, Bridge, Login, List, Explain, Check,
];
/// Those that judge one.
const JUDGING: &[Command] = &[Run, Probe, Smoke];
const REPORTING: &[Command] = &[Run, Probe, Smoke, Report];
const DECIDING: &[Command] = &[Run, Probe, Smoke, Report, Bridge];
const PROBING: &[Command] = &[Run, Probe];
/// Those that read case files.
const LOADING: &[Command] = &[Run, List, Explain, Check];

options! {
    "Server" {
        /// The server's command line, split by shell quoting but not run by a shell
        cmd: Option<CommandLine> = of(CONNECTING).value("COMMAND LINE").of_server().takes_tmp().common();
        /// The server's Streamable HTTP or HTTP+SSE endpoint. With a command too, that is started first
        url: Option<String> = of(CONNECTING).value("URL").of_server().common();
        /// Set a variable in the server's environment
        env: Vec<(String, String)> = of(CONNECTING).value("K=V").needs(&[LAUNCH]).takes_tmp().common();
        /// Read variables from this .env file, for the server and for ${env.NAME}
        env_file: Vec<PathBuf> = of(CONNECTING_OR_LOADING).value("FILE").common();
        /// The server's working directory
        cwd: Option<PathBuf> = of(CONNECTING).value("DIR").needs(&[LOCAL_PROGRAM]).harmless();
        /// Test the bundled reference server
        reference: bool = of(CONNECTING).of_server();
    }
    "Selection" {
        /// A built-in suite [default: core; with --reference, all of them]
        suite: Vec<SuiteName> = of(&[Run, List]).value("NAME").replaces();
        /// Your own case file or folder
        cases: Vec<PathBuf> = of(LOADING).value("PATH").common();
        /// Keep only the checks with this id, where `*` is any text
        filter: Vec<String> = of(&[Run, Probe, List]).value("GLOB").replaces().harmless();
        /// Leave out the checks with this id, where `*` is any text
        skip: Vec<String> = of(&[Run, Probe, Smoke, Bridge, List]).value("GLOB").harmless().common();
        /// Fail if a check with this id is skipped
        fail_on_skip: Vec<String> = of(&[Run, Probe]).value("GLOB").harmless();
        /// Set a variable for cases, as text or with K:=V as JSON
        var: Vec<(String, Value)> = of(LOADING).value("K=V").takes_tmp();
        /// Let cases that the harness wrote repeat their writes outside the sandbox, on real data
        allow_writes: bool = of(&[Run]).needs(&[CASES]);
        /// A revision that the server has to speak, or `all` [default: the newest of each era that is tested]
        revision: Vec<RevisionName> = of(CONNECTING).value("REV").replaces().harmless();
    }
    "Probing" {
        /// Where the data is real, also call these tools, although they may write; `*` is any text
        tool: Vec<String> = of(&[Probe]).value("GLOB");
        /// Outside the sandbox too, call every tool: the server's data is disposable
        all_tools: bool = of(&[Probe]);
        /// Call only the tools with this name, where `*` is any text
        only: Vec<String> = of(&[Probe]).value("GLOB").replaces().harmless().common();
        /// Leave out the tools with this name
        skip_tool: Vec<String> = of(&[Probe]).value("GLOB").harmless().common();
        /// Really call this tool, with arguments generated from its schema
        probe_tool: Vec<String> = of(PROBING).value("NAME");
        /// A value for an argument, as ARGUMENT=VALUE or TOOL.ARGUMENT=VALUE, or with := as JSON
        example: Vec<(String, Value)> = of(PROBING).value("K=V").needs(&[PROBES]).takes_tmp();
        /// A shell command that prepares the server's store, run before each launch that is probed
        reset: Option<String> = of(PROBING).value("COMMAND").needs(&[PROBES]).takes_tmp();
        /// A file or folder that read-only tools must not change, which may start with ${tmp}
        watch: Vec<PathBuf> = of(PROBING).value("PATH").needs(&[PROBES]).takes_tmp();
        /// Check that a write outlasts a restart of the server
        persistent: bool = of(PROBING).needs(&[PROBES]);
        /// Begin no call after this long [default: 60s]
        max_time: Option<Duration> = of(PROBING).value("D").needs(&[PROBES]).harmless();
        /// Fail if fewer of the tools that were tried are reached [default: a third]
        min_reached: Option<usize> = of(PROBING).value("PERCENT").needs(&[PROBES]).harmless();
        /// Show what probing guesses that each tool does
        explain: bool = of(PROBING).needs(&[PROBES]).harmless();
        /// Correct a guess that `--explain` shows. TOOL=ROLE says what a tool does: read, create, update, delete or other. TOOL.ARGUMENT=ROLE says what a list's argument is: limit, offset, page, cursor, sort, filter or other
        role: Vec<(String, String)> = of(PROBING).value("NAME=ROLE").needs(&[PROBES]);
        /// Make no more calls than this, replays included
        max_calls: Option<Count> = of(PROBING).value("N").needs(&[PROBES]);
        /// Varies the generated arguments; the same seed gives the same calls [default: 0]
        seed: Option<u64> = of(PROBING).value("N").needs(&[PROBES]).harmless();
        /// Save what probing finds as case files in this folder, replacing none
        save_failures: Option<PathBuf> = of(PROBING).value("DIR").needs(&[PROBES]).harmless();
    }
    "Sandbox" {
        /// Probe with no sandbox, so that tools reach real data and the network
        live: bool = of(CONNECTING).needs(&[NO_SANDBOX, CONTAINED_BY_DEFAULT]);
        /// Run the server in the sandbox, even if nothing is probed
        sandbox: bool = of(CONNECTING).harmless();
        /// A real folder or file that the server may change in the sandbox
        writable: Vec<PathBuf> = of(CONNECTING).value("PATH").needs(&[LAUNCH, SANDBOX]);
        /// A loopback port that the server may connect to in the sandbox
        allow_connect: Vec<Count<65535>> = of(CONNECTING).value("PORT").needs(&[LAUNCH, SANDBOX]);
    }
    "The server's upstream API" {
        /// Answer the server's HTTP requests from this HAR file, in the sandbox
        upstream: Option<PathBuf> = of(CONNECTING).value("FILE").needs(&[STAND_IN]);
        /// Pass the server's requests on to the real hosts, and save them to this HAR file without credentials
        record_upstream: Option<PathBuf> = of(&[Run, Call]).value("FILE").needs(&[STAND_IN, RECORDING]);
        /// When probing, also leave a request unanswered, for 60s or for --timeout
        upstream_hang: bool = of(PROBING).needs(&[STAND_IN, PROBES, SANDBOX]).harmless();
    }
    "Expectations" {
        /// The name that the server has to give
        expect_name: Option<String> = of(JUDGING).value("NAME").harmless();
        /// The version that the server has to give, such as `3.4.0` or `>=3.4.0`
        expect_version: Option<VersionRequirement> = of(JUDGING).value("REQ").harmless();
        /// A tool that the server has to list
        expect_tool: Vec<String> = of(JUDGING).value("TOOL").harmless().common();
        /// How many tools the server has to list at least
        min_tools: Option<usize> = of(JUDGING).value("N").harmless();
        /// How many tokens the server's tools may come to in a model's context, by estimate
        max_tool_tokens: Option<usize> = of(JUDGING).value("N").harmless();
        /// Compare the server with this file, written by `snapshot`
        contract: Option<PathBuf> = of(JUDGING).value("FILE").harmless();
        /// Check the tools against this host's limits
        host: Vec<Host> = of(JUDGING).value("NAME").harmless();
        /// Check, offline, what this directory asks of the servers that it lists
        directory: Vec<Directory> = of(JUDGING).value("NAME").harmless();
        /// The registry's description of the server [default: server.json]
        server_json: Option<PathBuf> = of(JUDGING).value("FILE").needs(&[REGISTRY]).harmless();
    }
    "Reports" {
        /// Also list passes and skips, and shorten less
        verbose: bool = of(REPORTING).short('v').harmless().common();
        /// The lowest status that makes the run red [default: fail]
        fail_on: Option<Status> = of(DECIDING).value("STATUS").harmless().common();
        /// With json, stdout holds the report alone [default: pretty]
        report_format: Option<Format> = of(REPORTING).flag("format").value("FORMAT").harmless();
        /// Also write a JUnit report
        junit: Option<PathBuf> = of(REPORTING).value("FILE").harmless();
        /// Also write the report as one web page that needs no other file
        html: Option<PathBuf> = of(REPORTING).value("FILE").harmless();
        /// Also write the report as Markdown that fits in a pull request comment
        markdown: Option<PathBuf> = of(REPORTING).value("FILE").harmless();
        /// Excuse the findings that this file lists
        baseline: Option<PathBuf> = of(DECIDING).value("FILE").harmless();
        /// Add this run's findings to the baseline, and remove its stale entries
        update_baseline: bool = of(REPORTING).needs(&[BASELINE]).harmless();
        /// Save what happened, with secrets masked, for `mcp-conform report`
        save_run: Option<PathBuf> = of(JUDGING).value("FILE").harmless();
        /// Write the traffic and the stderr of each launch to a file in this folder
        transcripts: Option<PathBuf> = of(JUDGING).value("DIR").harmless();
    }
    "A server at a URL" {
        /// Send this header to the URL
        header: Vec<Header> = of(CONNECTING_OR_LOGIN).value("K: V").needs(&[URL]).of_server();
        /// Speak only this at the URL: Streamable HTTP, or HTTP+SSE. By default it is found out
        transport: Option<TransportKind> = of(CONNECTING).value("KIND").needs(&[URL]).of_server();
        /// Also trust the certificate authorities in this PEM file
        ca_cert: Vec<PathBuf> = of(CONNECTING_OR_LOGIN).value("FILE").needs(&[URL]).of_server();
    }
    "Login" {
        /// Log in with OAuth, at the authorization server that the URL names. The options below imply it
        oauth: bool = of(CONNECTING).needs(&[URL]).of_server();
        /// A client that is registered already [default: register one]
        client_id: Option<String> = of(CONNECTING_OR_LOGIN).value("ID").needs(&[URL]).of_server();
        /// The variable that holds the client's secret. A run without `--redirect-uri` then uses client credentials, and no browser
        client_secret_env: Option<String> = of(CONNECTING_OR_LOGIN).value("NAME").needs(&[URL, CLIENT_ID]).of_server();
        /// Your client ID metadata document, for an authorization server that takes one
        client_metadata: Option<String> = of(CONNECTING_OR_LOGIN).value("URL").needs(&[URL]).of_server();
        /// Where the browser returns to, on loopback [default: http://127.0.0.1:PORT/callback, on a free port]
        redirect_uri: Option<String> = of(CONNECTING_OR_LOGIN).value("URL").needs(&[URL]).of_server();
        /// The scopes to ask for, with spaces between them [default: those that the server names]
        scope: Option<String> = of(CONNECTING_OR_LOGIN).value("SCOPES").needs(&[URL]).of_server();
        /// Do not name the server in `resource`, for an authorization server that refuses that, such as Entra ID
        omit_resource: bool = of(CONNECTING_OR_LOGIN).needs(&[URL]).of_server();
        /// Also get a token for this resource, which the server has to refuse
        other_resource: Option<String> = of(CONNECTING).value("URL").needs(&[URL]).of_server();
    }
    "A server in a package" {
        /// Install this wheel, sdist or npm tarball afresh, and launch it as a host would; what follows `--` goes to it
        package: Option<PathBuf> = of(CONNECTING).value("FILE").of_server();
        /// The package's command [default: the only one, or the one with the package's name]
        bin: Option<String> = of(CONNECTING).value("NAME").needs(&[PACKAGE]).harmless();
    }
    "A server in a container" {
        /// Run this image; what follows `--` goes to it
        docker: Option<String> = of(CONNECTING).value("IMAGE").of_server();
        /// The container engine [default: docker, else podman, from PATH]
        engine: Option<OsString> = of(CONNECTING).value("PROGRAM").needs(&[IMAGE]).harmless();
        /// One more argument of the engine's `run`, such as `--network=none`
        docker_arg: Vec<OsString> = of(CONNECTING).value("ARG").needs(&[IMAGE]).of_server().takes_tmp().takes_hyphens();
    }
    "A server in a host's configuration" {
        /// Launch what a host would, from its configuration: Claude, VS Code, Cursor, Codex, Gemini, Zed, opencode or a bundle
        host_config: Option<PathBuf> = of(CONNECTING).value("FILE").of_server();
        /// The server in that file [default: the only one that is enabled]
        server: Option<String> = of(CONNECTING).value("NAME").needs(&[HOST_CONFIG]).of_server();
        /// Whose file it is [default: told from its name and shape]
        host_format: Option<HostFormat> = of(CONNECTING).value("HOST").needs(&[HOST_CONFIG]).of_server();
        /// The answer to a prompt such as `${input:K}` or `${user_config.K}` in that file
        host_input: Vec<(String, String)> = of(CONNECTING).value("K=V").needs(&[HOST_CONFIG]).of_server();
    }
    "Launches" {
        /// How many launches of built-in cases may run at once [default: the number of cores, from 4 to 8]
        jobs: Option<Count<1024>> = of(&[Run]).value("N").needs(&[SEVERAL_LAUNCHES]).harmless();
        /// Give every case a fresh process
        isolate: bool = of(&[Run]).harmless();
        /// Launch once, in one revision, and skip the built-in cases that do not fit
        quick: bool = of(&[Run]).harmless();
    }
    "Limits" {
        /// How long a reply may take [default: 10s]
        timeout: Option<Duration> = of(CONNECTING).value("D").harmless();
        /// How long the first reply may take [default: 60s]
        startup_timeout: Option<Duration> = of(CONNECTING).value("D").harmless();
        /// The largest message that is read, in bytes, KiB or MiB [default: 16MiB]
        max_message: Option<Size> = of(CONNECTING).value("SIZE").harmless();
        /// The deepest nesting that is read [default: 512]
        max_depth: Option<Count<{ Limits::DEEPEST }>> = of(CONNECTING).value("N").harmless();
        /// The most pages of one list that are read [default: 20000]
        max_pages: Option<Count> = of(CONNECTING).value("N").harmless();
        /// Allow a server's schemas this many times the usual size, steps and time [default: 1]
        schema_budget: Option<Count<{ Budget::LARGEST as usize }>> = of(CONNECTING).value("N").harmless();
    }
}
