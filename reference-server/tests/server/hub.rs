//! Proxies, the hub, and the commands around it.

use std::{collections::HashSet, fs};

use serde_json::{Value, json};

use crate::support::{LEGACY, MODERN, Peer, Sandbox, drawer, until};

fn entry() -> Value {
    json!({ "agent_name": "scribe", "entry": "the same words" })
}

#[test]
fn eight_proxies_elect_one_hub_and_all_write() {
    let sandbox = Sandbox::new();
    let mut proxies = Vec::from_iter((0..8).map(|_| sandbox.start(&["--proxy"])));
    for proxy in &mut proxies {
        proxy.open(LEGACY);
        proxy.send_call("palace_diary_write", entry());
    }
    let ids: HashSet<_> = proxies
        .iter()
        .map(|proxy| proxy.next()["result"]["structuredContent"]["entry_id"].take())
        .collect();
    let hub = sandbox.hub();
    assert_eq!((ids.len(), &hub["proxies"]), (8, &json!(8)));
    assert!(
        proxies
            .iter_mut()
            .all(|proxy| proxy.status()["server"]["pid"] == hub["pid"])
    );
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(
            &fs::metadata(sandbox.palace().join("hub.json")).unwrap()
        ) & 0o777,
        0o600
    );
}

#[test]
fn a_proxy_that_differs_is_refused_and_one_that_is_silent_inherits() {
    let sandbox = Sandbox::new();
    let mut first = sandbox.open(
        &["--proxy", "--backend=jsonl", "--collection=notes"],
        LEGACY,
    );
    for (variable, value, data) in [
        (
            "PALACE_BACKEND",
            "sqlite",
            json!(["backend", "jsonl", "sqlite"]),
        ),
        (
            "PALACE_COLLECTION",
            "main",
            json!(["collection", "notes", "main"]),
        ),
        ("PALACE_READ_ONLY", "1", json!(["read_only", false, true])),
    ] {
        let mut command = sandbox.command(&["--proxy", "--as-version=99.0.0"]);
        command.env(variable, value);
        let mut proxy = Peer::spawn(command);
        let error = proxy.call("palace_add_drawer", drawer("x"))["error"].take();
        assert_eq!(
            json!([
                error["data"]["field"],
                error["data"]["hub"],
                error["data"]["requested"]
            ]),
            data
        );
        assert_eq!(proxy.finish().1.code(), Some(1));
    }
    assert_eq!(
        sandbox
            .open(&["--proxy", "--palace=./other/../palace/"], MODERN)
            .status(),
        first.status()
    );
    assert_eq!(first.status()["total_drawers"], 0);
}

#[test]
fn a_record_of_another_palace_or_a_damaged_one_is_refused() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    other.run(&["--proxy"]).unwrap();
    let record = sandbox.palace().join("hub.json");
    fs::create_dir(sandbox.palace()).unwrap();
    fs::copy(other.palace().join("hub.json"), &record).unwrap();
    assert_eq!(
        sandbox.start(&["--proxy"]).open(LEGACY)["error"]["data"]["field"],
        "palace"
    );
    assert!(
        sandbox
            .run(&["stop"])
            .unwrap_err()
            .contains("identity mismatch")
    );
    assert_eq!(other.hub()["stopping"], false);

    fs::write(&record, "{").unwrap();
    assert!(
        sandbox
            .run(&["--proxy"])
            .unwrap_err()
            .contains("hub.json is damaged")
    );
    assert_eq!(fs::read_to_string(record).unwrap(), "{");
}

#[test]
fn a_session_outlives_a_killed_hub_with_no_write_lost_or_doubled() {
    let sandbox = Sandbox::new();
    let hub = sandbox.start(&["serve", "--collection=notes"]);
    hub.line();
    let mut proxy = sandbox.open(&["--proxy"], LEGACY);
    (0..200).for_each(|_| _ = proxy.send_call("palace_diary_write", entry()));
    proxy.next();
    drop(hub);
    (1..200).for_each(|_| assert_eq!(proxy.next()["result"]["structuredContent"]["success"], true));
    let status = proxy.status();
    assert_eq!(
        (&status["total_drawers"], &status["collection"]),
        (&json!(200), &json!("notes"))
    );
}

#[test]
fn a_newer_proxy_replaces_the_hub_and_an_older_one_says_so() {
    let sandbox = Sandbox::new();
    let mut old = sandbox.open(&["--proxy", "--as-version=3.9.0"], LEGACY);
    let mut listener = sandbox.open(&["--proxy", "--as-version=3.9.0"], MODERN);
    listener.send("subscriptions/listen", json!({ "notifications": {} }));
    listener.next();
    assert_eq!(
        sandbox.run(&["status", "--as-version=3.10.0"]).unwrap()["verdict"],
        "hub_older"
    );

    let mut new = sandbox.start(&["--proxy", "--as-version=3.10.0"]);
    (0..200).for_each(|_| _ = old.send_call("palace_diary_write", entry()));
    assert_eq!(
        new.open(LEGACY)["result"]["serverInfo"]["version"],
        "3.10.0"
    );
    (0..200).for_each(|_| assert_eq!(old.next()["result"]["structuredContent"]["success"], true));
    assert_eq!(old.status(), new.status());
    assert_eq!(listener.status()["total_drawers"], 200);
    assert_eq!(
        listener.finish().0.len(),
        1,
        "the subscription ends with a result, and is acknowledged only once"
    );

    for revision in [LEGACY, MODERN] {
        let opening = sandbox
            .start(&["--proxy", "--as-version=3.9.0"])
            .open(revision);
        assert!(
            opening["result"]["instructions"]
                .as_str()
                .unwrap()
                .starts_with(
                    "This proxy is version 3.9.0, and its hub is the newer version 3.10.0."
                )
        );
    }
    assert!(
        sandbox
            .run(&["serve", "--as-version=3.10.0"])
            .unwrap_err()
            .contains("already serves")
    );
}

#[test]
fn reads_go_on_during_a_forwarded_mine_and_stop_waits_for_it() {
    let sandbox = Sandbox::new();
    let mut proxy = sandbox.open(&["--proxy"], LEGACY);
    let mut miner = sandbox.start(&["mine", "-"]);
    miner.write("first\n");
    until(|| proxy.status()["total_drawers"] == 1);
    proxy.payload("palace_add_drawer", drawer("meanwhile"));
    assert_eq!(proxy.status()["mining"], 1);

    let stop = sandbox.start(&["stop"]);
    until(|| sandbox.hub()["stopping"] == true);
    miner.write("second");
    let printed = miner.finish().0;
    assert_eq!(
        (&printed[0]["drawers_added"], &printed[0]["route"]),
        (&json!(2), &json!("hub"))
    );
    assert_eq!(stop.next()["stopped"], true);
    assert_eq!(sandbox.hub(), Value::Null);
}

#[test]
fn a_refused_mine_ends_while_its_input_is_open() {
    let sandbox = Sandbox::new();
    sandbox.run(&["--proxy", "--read-only"]).unwrap();
    let mut miner = sandbox
        .command(&["mine", "-"])
        .stdin(std::process::Stdio::piped())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let _held_open = miner.stdin.take();
    until(|| miner.try_wait().unwrap().is_some());
    assert_eq!(miner.wait().unwrap().code(), Some(1));
}

#[cfg(unix)]
#[test]
fn the_mine_tool_waits_on_a_named_pipe_but_never_reads_the_protocol() {
    let sandbox = Sandbox::new();
    let pipe = sandbox.0.path().join("pipe");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let mut peer = sandbox.open(&[], LEGACY);
    assert!(
        peer.failure("palace_mine", json!({ "path": "/dev/stdin" }))
            .contains("cannot mine")
    );
    peer.send_call("palace_mine", json!({ "path": pipe }));
    until(|| peer.status()["mining"] == 1);
    fs::write(pipe, "one\n\ntwo").unwrap();
    assert_eq!(
        peer.next()["result"]["structuredContent"]["drawers_added"],
        2
    );
}

#[test]
fn an_idle_hub_exits_even_while_it_is_watched() {
    let sandbox = Sandbox::new();
    sandbox
        .open(&["--proxy", "--idle-exit=200ms"], LEGACY)
        .status();
    until(|| sandbox.hub().is_null());
    assert!(!sandbox.palace().join("hub.json").exists());
}
