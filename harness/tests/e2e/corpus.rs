//! The case language against its three corpora. The first line of a malformed
//! file gives the position and words of its error, and that of a failing one the words of its finding.

use std::path::PathBuf;

use serde_json::Value;

use crate::support::{Outcome, Report, Sandbox, Verdict, repository};

/// Marks a malformed file whose fault a JSON Schema cannot express.
const BEYOND_THE_SCHEMA: &str = "// schema: accepts";

struct File {
    path: PathBuf,
    id: String,
    text: String,
}

impl File {
    fn all(corpus: &str) -> Vec<Self> {
        let read = |entry: std::io::Result<std::fs::DirEntry>| {
            let path = entry.unwrap().path();
            let id = path.file_stem().unwrap().display().to_string();
            Self {
                id,
                text: std::fs::read_to_string(&path).unwrap(),
                path,
            }
        };
        let files: Vec<Self> = std::fs::read_dir(folder(corpus))
            .unwrap()
            .map(read)
            .collect();
        assert!(!files.is_empty());
        files
    }

    fn first_comment(&self) -> &str {
        self.text
            .lines()
            .next()
            .unwrap()
            .strip_prefix("// ")
            .unwrap()
    }

    /// `None` unless it is plain JSON below its comments.
    fn json(&self) -> Option<Value> {
        serde_json::from_str(
            &self
                .text
                .lines()
                .filter(|line| !line.starts_with("//"))
                .collect::<String>(),
        )
        .ok()
    }
}

fn folder(corpus: &str) -> PathBuf {
    repository("harness/tests/corpus").join(corpus)
}

fn run(corpus: &str) -> Outcome {
    Sandbox::default().run_json(
        &[
            "--suite",
            "none",
            "--cases",
            folder(corpus).to_str().unwrap(),
        ],
        &["--reference"],
    )
}

/// The results of a case in the revisions that it applies to, of which there has to be one.
fn applicable<'a>(report: &'a Report, id: &str) -> Vec<&'a Verdict> {
    let mut results = report.of(id);
    results.retain(|result| !result.message.starts_with("not applicable: it is for"));
    assert!(!results.is_empty(), "{id} ran nowhere");
    results
}

#[test]
fn malformed_cases_are_refused_at_the_right_place() {
    let sandbox = Sandbox::default();
    for file in File::all("malformed") {
        let (position, words) = file.first_comment().split_once(' ').unwrap();
        let outcome = sandbox.run(["check".as_ref(), file.path.as_os_str()]);
        let is_right = outcome
            .stderr
            .contains(&format!("{}.json:{position}", file.id))
            && outcome.stderr.contains(words);
        assert!(
            outcome.status == Some(2) && is_right,
            "{}: {outcome}",
            file.id
        );
    }
}

#[test]
fn passing_cases_pass() {
    let outcome = run("pass");
    assert_eq!(outcome.status, Some(0), "{outcome}");
    let report = outcome.report();
    for file in File::all("pass") {
        for result in applicable(&report, &file.id) {
            assert_eq!(result.status, "pass", "{result}");
        }
    }
}

#[test]
fn failing_cases_fail_for_their_own_reason() {
    let outcome = run("fail");
    assert_eq!(outcome.status, Some(1), "{outcome}");
    let report = outcome.report();
    for file in File::all("fail") {
        for result in applicable(&report, &file.id) {
            assert!(
                result.status == "fail" && result.message.contains(file.first_comment()),
                "{result}"
            );
        }
    }
}

#[test]
fn the_published_schema_agrees_with_the_loader() {
    let validator = jsonschema::validator_for(&Sandbox::default().run(["schema"]).json()).unwrap();
    for corpus in ["pass", "fail", "malformed"] {
        for file in File::all(corpus) {
            let should_fit = corpus != "malformed" || file.text.contains(BEYOND_THE_SCHEMA);
            assert!(
                file.json()
                    .is_none_or(|json| validator.is_valid(&json) == should_fit),
                "{corpus}/{}",
                file.id
            );
        }
    }
}
