//! Skills on real SDKs, and the note on extensions that are not judged.

use serde_json::{Value, json};

use crate::support::{Sandbox, free_port, real_server};

#[test]
fn an_extension_that_is_not_judged_is_named() {
    let note = |options: &[&str], extensions: Value| {
        let sandbox = Sandbox::default();
        let target = sandbox.tampered(json!([{
            "on": "reply",
            "method": {"$$anyOf": ["initialize", "server/discover"]},
            "do": [{"set": {"/result/capabilities/extensions": extensions}}],
        }]));
        let options = [options, &["--filter", "core/tools/list"]].concat();
        let report = sandbox.run_json(&options, &target).json();
        let remarks = report["remarks"].as_array().into_iter().flatten();
        let mut remarks = remarks.filter_map(Value::as_str);
        remarks
            .find(|line| line.contains("not judged"))
            .map(str::to_owned)
    };
    let named = |id: &str| {
        Some(format!(
            "the server declares the extension {id}, which this run has not judged"
        ))
    };
    let known = json!({"io.modelcontextprotocol/skills": {}, "io.modelcontextprotocol/ui": {}});
    assert_eq!(note(&[], known.clone()), None);
    assert_eq!(
        note(&["--quick"], known),
        named("io.modelcontextprotocol/skills")
    );
    assert_eq!(
        note(&[], json!({"com.example/maps": {}})),
        named("com.example/maps")
    );
}

#[test]
#[ignore = "needs fixtures/servers/install.sh"]
fn the_skills_of_both_python_sdks_pass() {
    let (server, port) = (real_server("skills"), free_port().to_string());
    let url = format!("--url=http://127.0.0.1:{port}/mcp");
    let common = [
        "core/skills/list",
        "core/skills/unknown",
        "skills/entry-shape",
        "skills/file-matches-entry",
        "skills/frontmatter-matches-file",
    ];
    for (target, more) in [
        (&["--", &server, "fastmcp"][..], &[][..]),
        (
            &[&url, "--", &server, "sdk", "--http", &port],
            &["core/skills/directory", "skills/directory-children"],
        ),
    ] {
        let options = ["--revision=2026-07-28", "--filter=*skills/*"];
        let outcome = Sandbox::default().run_json(&options, target);
        assert_eq!(outcome.status, Some(0), "{outcome}");
        let report = outcome.report();
        for id in common.iter().chain(more) {
            assert!(report.ids("pass").contains(id), "{:?}", report.of(id));
        }
    }
}
