//! `--host-config`. The server is a shell script that tells how it was launched.
#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{MCP_CONFORM, Outcome, Sandbox, palace_server};

fn smoke(sandbox: &Sandbox, file: &str, options: &[&str]) -> Outcome {
    let mut command = sandbox.command(MCP_CONFORM);
    command
        .envs([
            ("SET", "set"),
            ("OUTER", "outer"),
            ("NPM_TOKEN", "from-the-shell"),
        ])
        .env("DB", "https://me:word@localhost/db")
        .env(
            "HOME",
            sandbox
                .path("project")
                .canonicalize()
                .unwrap_or_default()
                .join("sub"),
        )
        .env_remove("UNSET");
    Outcome::of(command.args(["smoke", "--host-config", file]).args(options))
}

/// A sandbox with a folder `project/sub`, and the path of a server's script.
fn project() -> (Sandbox, String) {
    let sandbox = Sandbox::default();
    sandbox.write("project/sub/.env", "A=from-file\nOUTER=from-file\n");
    let script = format!(
        "echo \"$(pwd -P)|$*|$A|${{OUTER-withheld}}\" > '{}'\nexec '{}'\n",
        sandbox.path("launched").display(),
        palace_server()
    );
    let script = sandbox.write("server.sh", script).display().to_string();
    (sandbox, script)
}

/// The folder, the arguments, `A` and `OUTER`, with the sandbox's folder as `.`.
fn launched(sandbox: &Sandbox, file: &str, options: &[&str]) -> String {
    let outcome = smoke(sandbox, file, options);
    assert_eq!(outcome.status, Some(0), "{file}: {outcome}");
    let root = sandbox.path("").canonicalize().unwrap();
    let told = std::fs::read_to_string(sandbox.path("launched")).unwrap();
    told.trim_end().replace(root.to_str().unwrap(), ".")
}

fn entry(script: &str, argument: &str, mut rest: Value) -> Value {
    rest["command"] = "sh".into();
    rest["args"] = json!([script, argument]);
    rest
}

#[test]
fn each_json_format_has_its_own_variables_folder_and_environment() {
    let (sandbox, script) = project();
    #[rustfmt::skip]
    let formats = [
        ("claude_desktop_config.json", "mcpServers", "${SET} ~", json!({"env": {"A": "$SET"}}), "/|${SET} ~|$SET|withheld"),
        ("project/.mcp.json", "mcpServers", "${SET} $SET", json!({"env": {"A": "${UNSET:-else}"}, "cwd": "sub"}), "./project|set $SET|else|outer"),
        ("project/.vscode/mcp.json", "servers", "${env:SET} ${input:key}", json!({"env": {"A": 7, "OUTER": null}, "cwd": "${workspaceFolder}/sub"}), "./project/sub|set typed|7|withheld"),
        ("project/.vscode/mcp.json", "servers", "${workspaceFolderBasename}", json!({"envFile": "sub/.env", "env": {"A": "own"}}), "./project|project|own|from-file"),
        ("project/.cursor/mcp.json", "mcpServers", "${workspaceFolder} ${SET}", json!({"env": {"A": "${env:SET}"}}), "./project|./project ${SET}|set|outer"),
        ("project/.gemini/settings.json", "mcpServers", "$SET", json!({"env": {"A": "$SET-${SET}"}, "cwd": "sub"}), "./project/sub|set|set-set|outer"),
        ("project/.cursor/mcp.json", "mcpServers", "~", json!({"env": {"A": 8080}}), "./project|~|8080|outer"),
        ("project/.gemini/settings.json", "mcpServers", "$UNSET", json!({"env": {"A": "<$UNSET>"}}), "./project|$UNSET|<>|outer"),
        ("project/gemini-extension.json", "mcpServers", "${extensionPath}${/}a", json!({"env": {"A": "${workspacePath}"}}), ".|./project/a|.|outer"),
        ("project/.mcp.json", "mcpServers", "${CLAUDE_PROJECT_DIR}", json!({"env": {"A": "${CLAUDE_PROJECT_DIR:-x}"}}), "./project|./project|./project|outer"),
        ("plugin/.mcp.json", "mcpServers", "${CLAUDE_PLUGIN_ROOT}", json!({"env": {"A": "${CLAUDE_PROJECT_DIR}"}}), ".|./plugin|.|outer"),
        ("plugin/.claude-plugin/plugin.json", "mcpServers", "${CLAUDE_PLUGIN_ROOT}", json!({"env": {"A": "${user_config.key}"}}), ".|./plugin|typed|outer"),
        ("project/.zed/settings.json", "context_servers", "$SET", json!({"env": {"A": "a"}}), "./project|$SET|a|outer"),
        ("settings.json", "context_servers", "${tmp}", json!({"env": {"A": "${tmp}"}}), ".|${tmp}|${tmp}|outer"),
        ("anyone.json", "mcpServers", "plain", json!({"env": {"A": "a"}}), ".|plain|a|outer"),
    ];
    for (file, key, argument, rest, expected) in formats {
        let servers = json!({"notes": entry(&script, argument, rest), "old": {"command": "false", "disabled": true}});
        sandbox.write(file, json!({key: servers}).to_string());
        assert_eq!(
            launched(&sandbox, file, &["--host-input", "key=typed"]),
            expected,
            "{file}"
        );
    }
}

#[test]
fn codex_expands_nothing_and_passes_on_little() {
    let (sandbox, script) = project();
    let file = "project/.codex/config.toml";
    let common = format!("command = 'sh'\nargs = ['{script}', '${{SET}}'] # as written\n");
    sandbox.write(file, format!(
        "[mcp_servers.bare]\n{common}cwd = 'sub'\nstartup_timeout_sec = 30.5\n[mcp_servers.bare.env]\nA = 'a'\n\
         [mcp_servers.given]\n{common}env_vars = ['OUTER', 'UNSET']\n[mcp_servers.off]\nenabled = false\n"
    ));
    assert_eq!(
        launched(&sandbox, file, &["--server", "bare"]),
        "./project/sub|${SET}|a|withheld"
    );
    assert_eq!(
        launched(&sandbox, file, &["--server", "given", "--env", "A=mine"]),
        "./project|${SET}|mine|outer"
    );
    for (options, words) in [
        (&[][..], "one of `bare`, `given`"),
        (&["--server", "off"], "config.toml:13:11"),
        (&["--server", "nobody"], "there is no server `nobody`"),
    ] {
        let outcome = smoke(&sandbox, file, options);
        assert!(
            outcome.status == Some(2) && outcome.stderr.contains(words),
            "{outcome}"
        );
    }
}

#[test]
fn files_are_read_however_they_were_saved() {
    let (sandbox, script) = project();
    let entry = entry(&script, "é", json!({"env": {"A": "a"}}));
    let json = format!("\u{feff}// mine\r\n{{\"servers\": {{\"notes\": {entry},}},\r\n}}");
    let toml = format!(
        "\u{feff}# mine\r\n[mcp_servers.notes]\r\ncommand = 'sh'\r\nargs = ['{script}', 'é']\r\n"
    );
    for (file, text) in [("mcp.json", json), ("config.toml", toml)] {
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.into_bytes(), utf16] {
            sandbox.write(file, bytes);
            assert!(launched(&sandbox, file, &[]).starts_with(".|é|"));
        }
    }
}

#[test]
fn what_is_missing_or_unclear_is_an_error_that_says_how_to_supply_it() {
    let (sandbox, script) = project();
    for (file, key, argument, fix, options) in [
        (
            ".mcp.json",
            "mcpServers",
            "${UNSET}",
            "--env UNSET=VALUE",
            ["--env", "UNSET=set"],
        ),
        (
            ".vscode/mcp.json",
            "servers",
            "${input:key}",
            "--host-input key=VALUE",
            ["--host-input", "key=set"],
        ),
        (
            "anyone.json",
            "mcpServers",
            "${SET}",
            "--host-format",
            ["--host-format", "claude-code"],
        ),
    ] {
        let entry = entry(&script, argument, json!({}));
        sandbox.write(file, format!("{{\"{key}\": {{\n\"notes\": {entry}}}}}"));
        let outcome = smoke(&sandbox, file, &[]);
        assert_eq!(outcome.status, Some(2), "{outcome}");
        assert!(
            outcome.stderr.contains(fix) && outcome.stderr.contains(&format!("{file}:2:")),
            "{outcome}"
        );
        assert!(launched(&sandbox, file, &options).starts_with(".|set|"));
    }
    for (file, text, words) in [
        (
            "config.toml",
            "[mcp_servers.a]\ncommand = sh",
            "config.toml:2:11",
        ),
        (
            "a.json",
            r#"{"mcpServers": {"a": {"command": "sh", "args": "-c"}}}"#,
            "expected an array",
        ),
        ("a.json", r#"{"mcpServer": {}}"#, "no `mcpServers`"),
        (
            ".gemini/settings.json",
            r#"{"mcpServers": {"a": {"url": "unused", "type": "ws"}}}"#,
            "WebSocket",
        ),
        (
            ".mcp.json",
            r#"{"mcpServers": {"a": {"url": "unused"}}}"#,
            "a URL but no `type`",
        ),
        (
            "opencode.json",
            r#"{"mcp": {"a": {"type": "local", "command": []}}}"#,
            "the command is empty",
        ),
        ("notes.mcpb", "PK", "unzip it"),
        (
            ".gemini/settings.json",
            r#"{"mcp": {"excluded": ["a"]}, "mcpServers": {"a": {}}}"#,
            "no server is enabled",
        ),
    ] {
        sandbox.write(file, text);
        let outcome = smoke(&sandbox, file, &[]);
        assert!(
            outcome.status == Some(2) && outcome.stderr.contains(words),
            "{outcome}"
        );
    }
}

#[test]
fn a_remote_entry_gives_the_url_and_the_headers() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let (sender, heads) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = sender.send(head.join("\n").to_lowercase());
        }
    });
    let json = |key: &str, url_key: &str, token: &str| {
        json!({key: {"a": {url_key: url, "headers": {"Authorization": format!("Bearer {token}")}}}})
            .to_string()
    };
    let sandbox = Sandbox::default();
    for (file, text) in [
        (
            ".mcp.json",
            json!({"mcpServers": {"a": {"type": "http", "url": url,
                "headers": {"Authorization": "Bearer ${NPM_TOKEN}${SET}"}}}})
            .to_string(),
        ),
        (".gemini/settings.json", json("mcpServers", "url", "$SET")),
        (".zed/settings.json", json("context_servers", "url", "set")),
        ("opencode.json", json("mcp", "url", "{env:SET}")),
        (".vscode/mcp.json", json("servers", "url", "${env:SET}")),
        (".cursor/mcp.json", json("mcpServers", "url", "${env:SET}")),
        (
            ".gemini/settings.json",
            json("mcpServers", "httpUrl", "$SET"),
        ),
        (
            "config.toml",
            format!(
                "[mcp_servers.a]\nurl = '{url}'\nbearer_token_env_var = 'SET'\nenv_http_headers = {{ X-Team = 'UNSET' }}"
            ),
        ),
    ] {
        sandbox.write(file, text);
        let outcome = smoke(&sandbox, file, &[]);
        let seen: Vec<String> = heads.try_iter().collect();
        let is_ours = |head: &String| {
            head.starts_with("post /mcp") && head.contains("authorization: bearer set")
        };
        assert!(seen.iter().any(is_ours), "{file}: {seen:?} {outcome}");
    }
}

#[test]
fn a_password_stays_out_of_the_report() {
    let (sandbox, script) = project();
    let file = json!({"inputs": [{"id": "word", "password": true}],
        "servers": {"notes": entry(&script, "${input:word}", json!({}))}});
    sandbox.write("mcp.json", file.to_string());
    let outcome = smoke(
        &sandbox,
        "mcp.json",
        &["--host-input", "word=open-sesame", "--min-tools", "99"],
    );
    assert_eq!(outcome.status, Some(1), "{outcome}");
    assert!(
        outcome.stdout.contains("***") && !outcome.stdout.contains("sesame"),
        "{outcome}"
    );
}

#[test]
fn the_other_shapes_of_an_entry_are_read() {
    let (sandbox, script) = project();
    sandbox.write("project/key.txt", "from-a-file\n");
    #[rustfmt::skip]
    let files = [
        ("project/.mcp.json", json!({"notes": entry(&script, "flat", json!({}))}), ".|flat||outer"),
        ("project/.zed/settings.json",
            json!({"context_servers": {"notes": {"command": {"path": "sh", "args": [script, "nested"], "env": {"A": "a"}}}}}),
            "./project|nested|a|outer"),
        ("project/opencode.jsonc",
            json!({"mcp": {"off": {"enabled": false}, "notes": {"type": "local",
                "command": ["sh", script, "{env:SET}<{env:UNSET}>"], "environment": {"A": "{file:key.txt}"}}}}),
            "./project|set<>|from-a-file|outer"),
        ("project/.vscode/mcp.json",
            json!({"servers": {"notes": entry(&script, "~/a", json!({"cwd": "~", "env": {"A": "~", "PATH": "/nowhere"}}))}}),
            "./project/sub|./project/sub/a|~|outer"),
    ];
    for (file, content, expected) in files {
        sandbox.write(file, content.to_string());
        assert_eq!(launched(&sandbox, file, &[]), expected, "{file}");
    }
}

#[test]
fn each_host_passes_on_its_own_share_of_the_environment() {
    let (sandbox, script) = project();
    let line = format!(
        r#"exec sh '{script}' "${{NPM_TOKEN:+token}},${{DB:+db}},$GEMINI_CLI,$CLAUDE_PROJECT_DIR""#
    );
    sandbox.write("relay.sh", line);
    let servers = json!({"notes": {"command": "sh", "args": [sandbox.path("relay.sh")]}});
    let allowed = json!({"environmentVariableRedaction": {"allowed": ["NPM_TOKEN"]}});
    #[rustfmt::skip]
    let files = [
        ("claude_desktop_config.json", json!({"mcpServers": servers}), "/|,,,||withheld"),
        (".mcp.json", json!({"mcpServers": servers}), ".|token,db,,.||outer"),
        (".gemini/settings.json", json!({"mcpServers": servers}), ".|,,1,||outer"),
        (".gemini/settings.json", json!({"mcpServers": servers, "security": allowed}), ".|token,,1,||outer"),
    ];
    for (file, content, expected) in files {
        sandbox.write(file, content.to_string());
        assert_eq!(launched(&sandbox, file, &[]), expected, "{file}");
    }

    sandbox.write("relay.sh", "exit 1");
    let outcome = smoke(&sandbox, "claude_desktop_config.json", &[]);
    let remark = "as in Claude Desktop, the server was started in /, without this shell's `";
    assert!(
        outcome.status == Some(1) && outcome.stdout.contains(remark),
        "{outcome}"
    );
}

#[test]
fn a_bundle_takes_its_settings_and_this_platforms_overrides() {
    let (sandbox, script) = project();
    let arguments =
        json!({"args": [script, "${__dirname}", "${user_config.folders}", "${user_config.spare}"]});
    let manifest = json!({"name": "notes",
        "server": {"mcp_config": {"command": "sh", "args": ["unused"], "env": {"A": "${user_config.key}:${user_config.port}"},
            "platform_overrides": {"linux": arguments, "darwin": arguments}}},
        "user_config": {"key": {"required": true, "sensitive": true}, "port": {"default": 80}, "spare": {},
            "folders": {"multiple": true, "default": ["${DESKTOP}", "b"]}}});
    let file = "project/manifest.json";
    sandbox.write(file, manifest.to_string());
    let outcome = smoke(&sandbox, file, &[]);
    assert!(
        outcome.status == Some(2) && outcome.stderr.contains("--host-input key=VALUE"),
        "{outcome}"
    );
    assert_eq!(
        launched(&sandbox, file, &["--host-input=key=k"]),
        "/|./project ./project/sub/Desktop b ${user_config.spare}|k:80|withheld"
    );
    let given = ["key=k", "folders=x", "folders=y", "spare=z"].map(|pair| ["--host-input", pair]);
    assert_eq!(
        launched(&sandbox, file, &given.concat()),
        "/|./project x y z|k:80|withheld"
    );
}

#[test]
fn the_open_project_comes_first_in_claude_json() {
    let (sandbox, script) = project();
    sandbox.write("other/file", "");
    let folder = |name: &str| {
        sandbox
            .path(name)
            .canonicalize()
            .unwrap()
            .display()
            .to_string()
    };
    let server = |argument| entry(&script, argument, json!({}));
    let file = ".claude.json";
    sandbox.write(file, json!({"mcpServers": {"notes": server("user")}, "projects": {
        folder("project"): {"mcpServers": {"notes": server("local"), "both": server("first")}, "disabledMcpServers": ["both"]},
        folder("other"): {"mcpServers": {"far": server("far"), "twice": server("one"), "both": server("second")}},
        "/nowhere": {"mcpServers": {"gone": server("gone"), "twice": server("two")}},
    }}).to_string());
    for (options, expected) in [
        (&[][..], ".|user||outer"),
        (&["--cwd=project/sub"], "./project/sub|local||outer"),
        (&["--server=far"], "./other|far||outer"),
        (&["--server=both"], "./other|second||outer"),
        (&["--server=twice", "--cwd=other"], "./other|one||outer"),
    ] {
        assert_eq!(launched(&sandbox, file, options), expected);
    }
    for (options, words) in [
        (
            &["--server=twice"][..],
            "2 projects have a server of this name",
        ),
        (&["--server=gone"], "project does not exist"),
        (&["--server=both", "--cwd=project"], "`both` is disabled"),
    ] {
        let outcome = smoke(&sandbox, file, options);
        assert!(
            outcome.status == Some(2) && outcome.stderr.contains(words),
            "{outcome}"
        );
    }
}

#[test]
fn a_tool_that_the_host_hides_does_not_meet_an_expectation() {
    let (sandbox, script) = project();
    let both = ["palace_search", "palace_status"];
    let lists = json!({"includeTools": both, "excludeTools": ["palace_status"]});
    sandbox.write(
        "settings.json",
        json!({"mcpServers": {"a": entry(&script, "", lists)}}).to_string(),
    );
    sandbox.write("config.toml", format!(
        "[mcp_servers.a]\ncommand = 'sh'\nargs = ['{script}']\nenabled_tools = {both:?}\ndisabled_tools = ['palace_status']"
    ));
    for file in ["settings.json", "config.toml"] {
        launched(
            &sandbox,
            file,
            &["--expect-tool=palace_search", "--min-tools=1"],
        );
        for option in [
            "--expect-tool=palace_status",
            "--expect-tool=palace_mine",
            "--min-tools=2",
        ] {
            let outcome = smoke(&sandbox, file, &[option]);
            let says_why = outcome.stdout.contains("the host's configuration hides");
            assert!(outcome.status == Some(1) && says_why, "{outcome}");
        }
    }
}
