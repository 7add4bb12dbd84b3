//! Makes `sdks.json` from the servers in `fixtures/servers`, and fails if the file is out of date.

use std::net::TcpListener;
use std::path::Path;

use super::*;
use crate::plan::Selection;
use crate::run_log::TELLING_BYTES;
use crate::settings::{RevisionChoice, Settings};
use crate::text;
use crate::verdict::{Policy, Status, decide};

const FILE: &str = "harness/src/verdict/origin/sdks.json";

/// An SDK, its release, and a launcher with its arguments. Older releases come first.
/// `FEATURES` adds the smallest use of each feature other than tools, `PORT` is for HTTP, `PROBE` probes a tool,
/// and `K=V` sets a variable.
const SERVERS: [(&str, &str, &str); 30] = [
    ("python-sdk", "1.9.4", "python-mcp-1.9.4 FEATURES"),
    ("python-sdk", "1.30.0", "python-mcp-1.30.0 FEATURES"),
    (
        "python-sdk",
        "1.30.0",
        "python-mcp-1.30.0 --http PORT FEATURES",
    ),
    ("python-sdk", "2.0.0", "python-mcp-2.0.0 FEATURES"),
    ("python-sdk", "2.4.1", "python-mcp-2.4.1 FEATURES"),
    (
        "python-sdk",
        "2.4.1",
        "python-mcp-2.4.1 --http PORT FEATURES",
    ),
    ("fastmcp", "2.14.7", "fastmcp-2 FEATURES"),
    (
        "fastmcp",
        "2.14.7",
        "fastmcp-2 FEATURES FASTMCP_INCLUDE_FASTMCP_META=false",
    ),
    ("fastmcp", "3.4.18", "fastmcp-3 FEATURES"),
    ("fastmcp", "4.2.11", "fastmcp FEATURES"),
    ("fastmcp", "4.2.11", "fastmcp --http PORT FEATURES"),
    ("typescript-sdk", "1.17.5", "typescript-sdk-1.17 PROBE"),
    ("typescript-sdk", "1.17.5", "typescript-sdk-1.17 FEATURES"),
    ("typescript-sdk", "1.22.0", "typescript-sdk-1.22 PROBE"),
    ("typescript-sdk", "1.22.0", "typescript-sdk-1.22 FEATURES"),
    (
        "typescript-sdk",
        "1.22.0",
        "typescript-sdk-1.22-http PORT --defaults FEATURES",
    ),
    ("typescript-sdk", "1.26.0", "typescript-sdk-1.26 PROBE"),
    (
        "typescript-sdk",
        "1.26.0",
        "typescript-sdk-1.26-http PORT FEATURES",
    ),
    ("typescript-sdk", "1.32.3", "typescript-sdk-1"),
    ("typescript-sdk", "1.32.3", "typescript-sdk-1 FEATURES"),
    (
        "typescript-sdk",
        "1.32.3",
        "typescript-sdk-1-http PORT --defaults",
    ),
    (
        "typescript-sdk",
        "1.32.3",
        "typescript-sdk-1-http PORT FEATURES",
    ),
    ("typescript-sdk", "2.6.0", "typescript-sdk-2"),
    ("typescript-sdk", "2.6.0", "typescript-sdk-2 FEATURES"),
    ("typescript-sdk", "2.6.0", "typescript-sdk-2-connect"),
    ("typescript-sdk", "2.6.0", "typescript-sdk-2-http PORT"),
    (
        "typescript-sdk",
        "2.6.0",
        "typescript-sdk-2-http PORT FEATURES",
    ),
    ("rust-sdk", "3.16.0", "rmcp"),
    ("rust-sdk", "3.16.0", "rmcp PORT --defaults"),
    ("rust-sdk", "3.16.0", "rmcp PORT"),
];

/// The settings that one of those servers changes. Each is named only where the next server lacks the finding.
const SETTINGS: [(&str, &str, &str); 4] = [
    (
        "fastmcp",
        "meta/key-format",
        "pass `include_fastmcp_meta=False` to `FastMCP`, or upgrade to FastMCP 3",
    ),
    (
        "typescript-sdk",
        "core/http/origin",
        "set `enableDnsRebindingProtection` and `allowedOrigins` on the transport, in release 1.26 or later",
    ),
    (
        "rust-sdk",
        "core/http/origin",
        "call `enforce_origin_validation()` on the configuration",
    ),
    (
        "rust-sdk",
        "http/event-ids-unique",
        "call `with_sse_retry(None)` on the configuration",
    ),
];

/// The names that the servers give their tool, their prompt, its arguments and their resource. Other servers have others.
const NAMES: [&str; 5] = ["tool add", "greet", "'name'", "'loudly'", "note://one"];

/// The signature with `*` for what differs from server to server: names, counts, and the details that end a reply.
fn without_names(signature: &str) -> String {
    let (finding, reply) = signature.rsplit_once(" | ").unwrap();
    let mut reply = reply.to_owned();
    if let Some((kind, words)) = reply.split_once(": ")
        && words.len() >= TELLING_BYTES
    {
        reply = format!("{kind}: {}*", text::head(words, TELLING_BYTES));
    }
    if let Some(last) = NAMES.iter().filter_map(|name| reply.rfind(name)).max() {
        reply.replace_range(last.., "*");
    }
    format!("{finding} | {reply}")
        .replace("greet", "*")
        .replace("| add /", "| */")
        .replace("| add: ", "| *: ")
        .replace(": 1 validation error ", ": * validation error* ")
}

/// How fast a server starts says nothing about its SDK. Nor does probing, but for the check of a tool's arguments.
fn is_up_to_the_sdk(id: &str) -> bool {
    id == "probe/refuses-invalid-input" || !(id.starts_with("process/") || id.starts_with("probe/"))
}

fn run(command: &str) -> (Wordings, Report) {
    let tools = std::env::var_os("MCP_CONFORM_TOOLS").expect("run fixtures/servers/install.sh");
    // Below the ports that the system gives to outgoing connections, which could take one meanwhile.
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    let port = (19_000..20_000).find(is_free).unwrap().to_string();
    let mut settings = Settings {
        revisions: RevisionChoice::All,
        ..Settings::default()
    };
    let target = &mut settings.target;
    for (index, word) in command.split(' ').enumerate() {
        match word {
            _ if index == 0 => target
                .command
                .push(Path::new(&tools).join("bin").join(word).into()),
            "FEATURES" => target.env.push((word.to_owned(), "1".to_owned())),
            "PROBE" => {
                settings.gates.probes.all_tools = true;
                settings.gates.probes.only.push("add".to_owned());
                target.sandbox.live = true;
            }
            "PORT" => {
                target.command.push((&port).into());
                target.url = Some(format!("http://127.0.0.1:{port}/mcp"));
            }
            _ => match word.split_once('=') {
                Some((name, value)) => target.env.push((name.to_owned(), value.to_owned())),
                None => target.command.push(word.into()),
            },
        }
    }
    let log = crate::runner::run(&settings, &Selection::new(&settings).unwrap(), &|_| {}).unwrap();
    let mut seen = wordings(&Vec::from_iter(log.entries()));
    seen.retain(|request, _| {
        // A request is cut at a fixed length, so a prompt's name may be missing after its arguments.
        !request.contains("prompts/get arguments=") && !NAMES.iter().any(|it| request.contains(it))
    });
    (seen, decide(&log, &Policy::default()).report)
}

/// Whether the check passed wherever it was judged, and was judged in this revision.
fn passes(report: &Report, like: &CheckResult) -> bool {
    let mut own = report
        .results
        .iter()
        .filter(|one| one.check.id == like.check.id);
    own.clone().all(|one| one.findings.is_empty())
        && own.any(|one| one.revision == like.revision && one.status() == Status::Pass)
}

fn cure(index: usize, result: &CheckResult, runs: &[(Wordings, Report)]) -> Option<String> {
    if result.check.racy {
        return None;
    }
    let (sdk, release, command) = SERVERS[index];
    let mut later = Vec::new();
    for ((other, release, words), (_, report)) in SERVERS.iter().zip(runs).skip(index + 1) {
        if *other == sdk && words.contains("PORT") == command.contains("PORT") {
            later.push((*release, report));
        }
    }
    let reports_of = |wanted: &str| -> Vec<&Report> {
        let own = later.iter().filter(|(release, _)| *release == wanted);
        own.map(|(_, report)| *report).collect()
    };
    let lacks_it = |report: &&Report| {
        let mut results = report.results.iter();
        results.all(|one| one.check.id != result.check.id || one.findings.is_empty())
    };
    // A setting may take away all that the check looks at, so the check need not pass with it.
    let mut settings = SETTINGS.iter();
    if let Some((.., setting)) = settings.find(|(own, id, _)| *own == sdk && *id == result.check.id)
        && later.first().is_some_and(|(_, next)| lacks_it(next))
    {
        return Some((*setting).to_owned());
    }
    let (cured, _) = later.iter().find(|(other, _)| {
        let reports = reports_of(other);
        *other != release
            && reports.iter().any(|report| passes(report, result))
            && reports.iter().all(lacks_it)
    })?;
    Some(format!("upgrade: release {cured} does not have it"))
}

#[test]
#[ignore = "needs fixtures/servers/install.sh"]
fn the_data_on_sdks_is_up_to_date() {
    let runs = SERVERS.map(|(.., command)| run(command));
    let racy: Vec<_> = runs
        .iter()
        .flat_map(|run| &run.1.results)
        .filter(|one| one.check.racy)
        .map(|one| one.check.id.as_str())
        .collect();
    let is_racy = |signature: &str| {
        signature
            .split(" | ")
            .next()
            .is_some_and(|id| racy.contains(&id))
    };
    let mut fresh = Vec::new();
    for (index, ((sdk, release, _), (wordings, report))) in SERVERS.iter().zip(&runs).enumerate() {
        let mut findings = BTreeMap::new();
        for result in &report.results {
            for finding in result
                .findings
                .iter()
                .filter(|_| is_up_to_the_sdk(&result.check.id))
            {
                let known = findings
                    .entry(without_names(&signature(result, finding)))
                    .or_insert(None);
                *known = known.take().or_else(|| cure(index, result, &runs));
            }
        }
        // A finding that depends on timing may be missing from any one run, so it is kept once it has been seen.
        let old = PROFILES.iter().filter(|old| old.name() == (*sdk, *release));
        findings.extend(
            old.flat_map(|old| old.findings.clone())
                .filter(|(one, _)| is_racy(one)),
        );
        fresh.push(Profile {
            sdk: (*sdk).to_owned(),
            release: (*release).to_owned(),
            wordings: wordings.clone(),
            findings,
        });
    }
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        // One wording a line, so that a change is easy to review.
        let json = serde_json::to_string_pretty(&fresh).unwrap();
        let json = json
            .replace("[\n        ", "[")
            .replace(",\n        \"", ", \"")
            .replace("\n      ]", "]");
        return std::fs::write(
            Path::new(env!("CARGO_MANIFEST_DIR")).join(FILE),
            json + "\n",
        )
        .unwrap();
    }
    let fix =
        format!("{FILE} is out of date; if the change is right, rerun with UPDATE_EXPECTED=1");
    assert_eq!(fresh.len(), PROFILES.len(), "{fix}");
    for (((.., command), fresh), stored) in SERVERS.iter().zip(&fresh).zip(PROFILES.iter()) {
        let steady = |profile: &Profile| {
            profile
                .findings
                .clone()
                .into_iter()
                .filter(|(one, _)| !is_racy(one))
                .collect::<Vec<_>>()
        };
        assert_eq!(steady(fresh), steady(stored), "{command}: {fix}");
        let recognised = recognise(&fresh.wordings, &PROFILES);
        assert!(
            recognised.contains(&stored),
            "{command} is not recognised: {fix}"
        );
    }
}
