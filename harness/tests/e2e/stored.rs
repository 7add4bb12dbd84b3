//! Files that earlier releases wrote, in `harness/tests/stored`. They are never edited.

use crate::support::{MCP_CONFORM, Outcome, Sandbox, copy_folder, repository};

#[test]
fn a_project_in_format_1_gives_the_verdicts_that_it_gave() {
    let sandbox = Sandbox::default();
    copy_folder(
        &repository("harness/tests/stored/format-1"),
        &sandbox.path(""),
    );
    let programs = std::path::Path::new(MCP_CONFORM).parent().unwrap();
    let outcome = Outcome::of(
        sandbox
            .command(MCP_CONFORM)
            .arg("run")
            .env("PATH", programs),
    );
    let report = outcome.report();
    assert_eq!(outcome.status, Some(0), "{outcome}");
    assert_eq!(report.ids("known"), ["expect/tool", "known-mismatch"]);
    for id in ["search", "recorded", "expect/name", "contract/breaking"] {
        assert!(report.ids("pass").contains(&id), "{id}: {outcome}");
    }
}
