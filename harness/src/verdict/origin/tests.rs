use super::*;

const UNKNOWN_TOOL: &str = "core/tools/unknown | advice | tools/call | isError: ";

fn wordings_of(sdk: &str, release: &str) -> Wordings {
    let profile = PROFILES.iter().find(|one| one.name() == (sdk, release));
    profile.unwrap().wordings.clone()
}

fn sdk_of(signature: &str, seen: &Wordings) -> Option<String> {
    Some(origin(signature, &recognise(seen, &PROFILES))?.sdk)
}

#[test]
fn each_profile_is_recognised_as_its_own_sdk() {
    assert!(PROFILES.len() > 10);
    for profile in PROFILES.iter() {
        let found = recognise(&profile.wordings, &PROFILES);
        assert!(found.contains(&profile), "{:?}", profile.name());
        assert_eq!(found[0].sdk, profile.sdk, "{}", profile.release);
    }
}

#[test]
fn too_little_or_other_wording_gets_no_guess() {
    let known = &PROFILES[0].wordings;
    let few = Wordings::from_iter(known.clone().into_iter().take(LEAST_MATCHES - 1));
    let mut other = known.clone();
    for wordings in other.values_mut().step_by(2) {
        *wordings = ["error -1: No".to_owned()].into();
    }
    for seen in [few, other] {
        assert_eq!(recognise(&seen, &PROFILES), [&PROFILES[0]; 0]);
    }
}

#[test]
fn handlers_of_the_authors_neither_hide_the_sdk_nor_pass_for_it() {
    let mut seen = wordings_of("python-sdk", "1.30.0");
    for (request, wordings) in &mut seen {
        if may_reach_a_handler(request) {
            *wordings = ["isError: Never heard of it".to_owned()].into();
        }
    }
    let cursor = "core/pagination/invalid-cursor | should | tools/list | ";
    assert_eq!(sdk_of(cursor, &seen).as_deref(), Some("python-sdk"));
    assert_eq!(sdk_of(&format!("{cursor}a page"), &seen), None);
    assert_eq!(
        sdk_of(&format!("{UNKNOWN_TOOL}Never heard of it"), &seen),
        None
    );
}

#[test]
fn an_sdk_answers_for_the_arguments_of_tools_only_if_it_dispatches_them() {
    let mut seen = wordings_of("typescript-sdk", "1.26.0");
    let profile = recognise(&seen, &PROFILES)[0];
    assert!(profile.dispatches_tools(&seen));
    for (request, wordings) in &mut seen {
        if may_reach_a_handler(request) {
            *wordings = ["isError: Never heard of it".to_owned()].into();
        }
    }
    assert!(!profile.dispatches_tools(&seen));
}

#[test]
fn a_server_has_the_findings_of_the_sdk_beneath_its_own() {
    let seen = wordings_of("fastmcp", "3.4.18");
    for (name, sdk) in [
        ("'mcp_conform_no_such_tool'", "fastmcp"),
        ("mcp_conform_no_such_tool", "python-sdk"),
    ] {
        let found = sdk_of(&format!("{UNKNOWN_TOOL}Unknown tool: {name}"), &seen);
        assert_eq!(found.as_deref(), Some(sdk));
    }
    // FastMCP 3.0 has this from the Python SDK, though 3.4 does not.
    let logs = "logging/capability-declared | advice | notifications/message | ";
    assert_eq!(sdk_of(logs, &seen).as_deref(), Some("python-sdk"));
}

#[test]
fn a_validators_report_is_the_sdks_and_an_exception_of_the_prompt_is_not() {
    let seen = wordings_of("python-sdk", "1.30.0");
    let start = "jsonrpc/error-message-brief | should | prompts/get | error 0: Error rendering prompt sum_up_a_long_document";
    for (words, sdk) in [
        ("1 validation error for sum_up", Some("python-sdk")),
        ("2 validation errors for sum_up", Some("python-sdk")),
        ("Traceback (most recent call last):", None),
    ] {
        assert_eq!(sdk_of(&format!("{start}: {words}"), &seen).as_deref(), sdk);
    }
}

#[test]
fn a_finding_of_another_sdk_or_of_a_distant_release_is_the_authors() {
    let tasks = "core/tasks/unknown | should | tasks/list | ";
    assert!(sdk_of(tasks, &wordings_of("fastmcp", "2.14.7")).is_some());
    assert_eq!(sdk_of(tasks, &wordings_of("python-sdk", "1.30.0")), None);

    let crash = "core/stdio/bad-utf8 | advice | ping: no reply | ";
    assert!(sdk_of(crash, &wordings_of("python-sdk", "1.9.4")).is_some());
    assert_eq!(sdk_of(crash, &wordings_of("python-sdk", "2.4.1")), None);
}
