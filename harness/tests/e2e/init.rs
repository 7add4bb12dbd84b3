//! What `init` makes of a repository's files.

use serde_json::{Value, json};

use crate::support::{MCP_CONFORM, Outcome, Sandbox, reference_target};

type Files<'a> = &'a [(&'a str, &'a str)];

const NODE: (&str, &str) = (
    "package.json",
    r#"{"name": "@tea/notes", "version": "1.0.0", "bin": {"notes": "dist/s.js", "tea-notes": "dist/s.js"},
        "scripts": {"build": "tsc"}, "dependencies": {"@modelcontextprotocol/sdk": "1"}}"#,
);
const PYTHON: (&str, &str) = (
    "pyproject.toml",
    "[build-system]\n[project]\nname = 'notes'\ndependencies = ['mcp']\n",
);
const FASTMCP: &str = "from fastmcp import FastMCP\nfrom .store import x\nmcp = FastMCP()\nif __name__ == '__main__': mcp.run()\n";

fn project(files: Files<'_>) -> Sandbox {
    let sandbox = Sandbox::default();
    for (name, text) in files {
        sandbox.write(name, text);
    }
    sandbox
}

fn init(sandbox: &Sandbox, folder: &str, options: &[&str]) -> Outcome {
    let mut command = sandbox.command(MCP_CONFORM);
    command.env_remove("VIRTUAL_ENV").env_remove("CONDA_PREFIX");
    let outcome = Outcome::of(
        command
            .current_dir(sandbox.path(folder))
            .arg("init")
            .args(options),
    );
    assert_eq!(outcome.status, Some(0), "{outcome}");
    outcome
}

fn text(sandbox: &Sandbox, name: &str) -> String {
    std::fs::read_to_string(sandbox.path(name)).unwrap()
}

fn configuration(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&text(sandbox, "mcp-conform.json")).unwrap()
}

/// The target as one line, and whether `init` has asked anything.
fn launch_of(files: Files<'_>) -> (String, bool) {
    let sandbox = project(files);
    let outcome = init(&sandbox, "", &["--no-launch"]);
    let configuration = configuration(&sandbox);
    let targets = ["cmd", "docker", "url"].map(|key| &configuration[key]);
    let words = targets.into_iter().flat_map(|target| {
        target
            .as_array()
            .map_or(std::slice::from_ref(target), Vec::as_slice)
    });
    let words: Vec<&str> = words.filter_map(Value::as_str).collect();
    (words.join(" "), outcome.stdout.contains("? "))
}

fn readme(command: &str, arguments: &[&str]) -> String {
    let arguments = json!(arguments);
    format!(
        "# Notes\r\n```json\r\n{{\"notes\": {{\"command\": \"{command}\", // or a path\r\n\"args\": {arguments},}}}}\r\n```"
    )
}

fn listing(package: Value) -> String {
    json!({"packages": [package]}).to_string()
}

#[test]
fn a_documented_launch_is_taken_with_its_arguments() {
    let assert = |files: Files<'_>, expected: &str| {
        assert_eq!(launch_of(files), (expected.to_owned(), false));
    };
    let npx = readme("npx", &["-y", "@tea/notes@latest", "serve"]);
    assert(&[NODE, ("README.md", &npx)], "node dist/s.js serve");
    let switch = listing(
        json!({"registryType": "npm", "identifier": "@tea/notes", "packageArguments": [
        {"type": "named", "name": "--stdio"}, {"type": "named", "name": "--port", "isRequired": false}]}),
    );
    assert(&[NODE, ("server.json", &switch)], "node dist/s.js --stdio");

    let scripts = format!(
        "{}[project.scripts]\nnotes = 'a:b'\nnotes-mcp-tidy = 'a:c'\n",
        PYTHON.1
    );
    let subcommand = listing(
        json!({"registryType": "pypi", "identifier": "notes", "runtimeArguments": [
        {"type": "named", "name": "-p", "value": "3.13"}, {"type": "positional", "value": "start"}]}),
    );
    assert(
        &[
            (PYTHON.0, &scripts),
            ("uv.lock", ""),
            ("server.json", &subcommand),
        ],
        "uv run notes start",
    );
    let uv = readme(
        "uv",
        &[
            "--directory",
            "/path/to/notes",
            "run",
            "src/notes/server.py",
        ],
    );
    assert(
        &[PYTHON, ("src/notes/server.py", FASTMCP), ("README.md", &uv)],
        ".venv/bin/python -m notes.server",
    );

    let binary = readme("/path/to/notes", &["stdio"]);
    let (module, main) = (
        "module a.example/notes\nrequire a.example/mcp-go v1\n",
        "package main\nfunc main() {}",
    );
    let go = [
        ("go.mod", module),
        ("cmd/notes/main.go", main),
        ("cmd/mcp-lint/main.go", main),
        ("README.md", &binary),
    ];
    assert(&go, "go run ./cmd/notes stdio");
    let rust = (
        "Cargo.toml",
        "[package]\nname = 'notes'\n[dependencies]\nrmcp = '1'\n",
    );
    let site = ("package.json", r#"{"scripts": {"start": "vite"}}"#);
    assert(
        &[site, rust, ("src/main.rs", ""), ("README.md", &binary)],
        "cargo run --quiet --bin notes -- stdio",
    );

    let image = readme(
        "docker",
        &["run", "-i", "-e", "A", "tea/notes", "-t", "stdio"],
    );
    let dockerfile = ("Dockerfile", r#"ENTRYPOINT ["notes", "-t", "sse"]"#);
    assert(
        &[dockerfile, ("README.md", &image)],
        "docker run --rm -i work:mcp-conform -t stdio",
    );
    let member = [
        (
            "package.json",
            r#"{"workspaces": ["p/*"], "scripts": {"start": "x"}}"#,
        ),
        ("p/mcp/package.json", NODE.1),
        ("README.md", &npx),
    ];
    assert(&member, "node p/mcp/dist/s.js serve");
}

#[test]
fn any_other_launch_comes_with_a_question() {
    let assert = |files: Files<'_>, expected: &str| {
        assert_eq!(launch_of(files), (expected.to_owned(), true));
    };
    assert(&[NODE], "node dist/s.js");
    assert(
        &[("package.json", r#"{"scripts": {"start": "vite"}}"#)],
        "npm run --silent start",
    );
    assert(
        &[PYTHON, ("src/notes/server.py", FASTMCP)],
        ".venv/bin/python -m notes.server",
    );
    assert(
        &[("package.json", r#"{"bin": {"up": "u.js", "down": "d.js"}}"#)],
        "",
    );
    let folder = readme("npx", &["@tea/notes", "--root", "/path/to/notes-folder"]);
    assert(
        &[NODE, ("README.md", &folder)],
        "node dist/s.js --root ${env.MCP_ROOT}",
    );
    let proxy = readme("npx", &["a-proxy", "run", "@tea/notes", "--fast"]);
    assert(&[NODE, ("README.md", &proxy)], "node dist/s.js");
    let bare = listing(json!({"registryType": "npm", "identifier": "@tea/notes"}));
    assert(
        &[NODE, ("README.md", &folder), ("server.json", &bare)],
        "node dist/s.js",
    );
    let over_http = ("README.md", "Connect to http://localhost:3000/mcp.");
    assert(
        &[NODE, over_http],
        "node dist/s.js http://localhost:3000/mcp",
    );
    let manual = [
        ("package.json", "{"),
        ("requirements.txt", "sphinx\n"),
        ("main.py", ""),
        ("Dockerfile", ""),
    ];
    assert(&manual, "work:mcp-conform");

    let release = listing(
        json!({"registryType": "pypi", "identifier": "notes", "version": "$VERSION", "packageArguments": [
        {"type": "named", "name": "--mode", "value": "{mode}", "variables": {"mode": {"default": "fast"}}}]}),
    );
    assert(&[("server.json", &release)], "uvx notes --mode fast");
    let image = listing(json!({"registryType": "oci", "identifier": "tea/notes:${VERSION}"}));
    assert(&[("server.json", &image)], "tea/notes");
    let remote = r#"{"remotes": [{"type": "streamable-http", "url": "http://127.0.0.1:1/mcp"}]}"#;
    assert(&[("server.json", remote)], "http://127.0.0.1:1/mcp");
}

#[test]
fn only_a_hosts_launch_of_this_program_over_stdio_counts() {
    let serve = readme("notes", &["mcp", "serve"]);
    for other in [
        r#"{"statusLine": {"type": "command", "command": "notes sync"}}"#,
        r#"{"tasks": [{"label": "Index", "command": "notes", "args": ["index"]}]}"#,
        r#"{"command": "npx", "args": ["@other/notes", "--headless"]}"#,
        r#"{"command": "node", "args": ["node_modules/other/dist/s.js"]}"#,
        r#"{"command": "notes", "env": {"MCP_TRANSPORT": "streamable-http"}}"#,
    ] {
        let text = format!("{serve}\n{other}");
        let found = launch_of(&[NODE, ("README.md", &text)]);
        assert_eq!(
            found,
            ("node dist/s.js mcp serve".to_owned(), false),
            "{other}"
        );
    }
    for text in [
        r#"{"command": "notes", "args": "serve"}"#,
        r#"[{"name": "notes", "command": "notes", "args": ["serve"]}]"#,
        "| Claude | claude mcp add notes -- npx @tea/notes serve |",
    ] {
        let found = launch_of(&[NODE, ("README.md", text)]);
        assert_eq!(found, ("node dist/s.js serve".to_owned(), false), "{text}");
    }
    let in_folder = readme("uv", &["--directory", "/path/to/tea/py", "run", "main.py"]);
    let member = [
        ("py/pyproject.toml", PYTHON.1),
        ("py/main.py", FASTMCP),
        ("README.md", &in_folder),
    ];
    assert_eq!(
        launch_of(&member),
        ("py/.venv/bin/python py/main.py".to_owned(), false)
    );
}

#[test]
fn what_a_launch_lacks_of_the_documented_one_is_asked_about() {
    let scripts = format!("{}[project.scripts]\nnotes = 'a:b'\n", PYTHON.1);
    let python = (PYTHON.0, scripts.as_str());
    let said = |files: Files<'_>, line: &str| {
        let words: Vec<&str> = line.split(' ').collect();
        let sandbox = project(files);
        sandbox.write("README.md", readme(words[0], &words[1..]));
        init(&sandbox, "", &["--no-launch"]).stdout
    };
    for (manifest, line, lacking) in [
        (
            NODE,
            "node --experimental-sqlite /a/dist/s.js",
            "--experimental-sqlite",
        ),
        (NODE, "bun /a/dist/s.js", "bun"),
        (python, "uvx --from notes[pg] notes", "notes[pg]"),
        (python, "uv run --with pandas notes", "pandas"),
        (PYTHON, "fastmcp run server.py:notes", "server.py:notes"),
    ] {
        let stdout = said(&[manifest, ("server.py", FASTMCP)], line);
        assert!(
            stdout.contains(&format!("? A document starts it with `{lacking}`")),
            "{stdout}"
        );
    }
    let stdout = said(
        &[python],
        "uv run --python=3.13 --with mcp[cli] --with notes notes",
    );
    assert!(!stdout.contains("? "), "{stdout}");

    let keyed = listing(
        json!({"registryType": "npm", "identifier": "@tea/notes", "packageArguments": [
        {"type": "named", "name": "--key", "isRequired": true}]}),
    );
    let stdout = said(&[NODE, ("server.json", &keyed)], "notes serve");
    assert!(
        stdout.contains("it is given `serve`") && stdout.contains("--key '${env.MCP_KEY}'"),
        "{stdout}"
    );
    let stdout = said(&[NODE], "notes --user username");
    assert!(stdout.contains("your value for `username`?"), "{stdout}");
    let stdout = said(&[NODE, ("Dockerfile", "")], "docker run -i tea/notes stdio");
    assert!(
        stdout.contains("cmd node dist/s.js stdio\n") && stdout.contains("? "),
        "{stdout}"
    );
}

#[test]
fn the_next_init_keeps_the_variables_and_the_others_are_still_named() {
    let line = "claude mcp add n -e MODE=stdio -e REGION=eu -e A_HOST=<host> --env=A_KEY=<key> -- npx @tea/notes";
    let sandbox = project(&[NODE, ("README.md", line)]);
    let outcome = init(&sandbox, "", &["--env=A_KEY=sesame-41c7"]);
    for part in ["the server takes A_HOST:", "also set REGION=eu,"] {
        assert!(outcome.stdout.contains(part), "{outcome}");
    }
    let (_, again) = outcome.stdout.rsplit_once("  mcp-conform init ").unwrap();
    let again = shell_words::split(again).unwrap();
    init(
        &sandbox,
        "",
        &again.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    assert_eq!(
        configuration(&sandbox)["env"],
        json!({"MODE": "stdio", "A_KEY": "${env.A_KEY}"})
    );
}

#[cfg(unix)]
#[test]
fn a_release_is_not_taken_for_the_working_copy() {
    let scripts = format!("{}[project.scripts]\nnotes = 'a:b'\n", PYTHON.1);
    let sandbox = project(&[(PYTHON.0, &scripts), ("README.md", &readme("notes", &[]))]);
    std::fs::create_dir_all(sandbox.path(".tools/bin")).unwrap();
    std::os::unix::fs::symlink(
        crate::support::palace_server(),
        sandbox.path(".tools/bin/notes"),
    )
    .unwrap();
    for (active, expected) in [(".other", ".venv/bin/notes"), (".tools", "notes")] {
        let mut command = sandbox.command(MCP_CONFORM);
        command
            .env("PATH", sandbox.path(".tools/bin"))
            .env("VIRTUAL_ENV", sandbox.path(active));
        let outcome = Outcome::of(command.args(["init", "--no-launch", "--force"]));
        assert_eq!(
            configuration(&sandbox)["cmd"],
            json!([expected]),
            "{outcome}"
        );
    }

    // A wrapper answers as well as the server that it fetches.
    sandbox.write(PYTHON.0, "[project.scripts]\nnotes = 'a:b'\n");
    std::fs::rename(sandbox.path(".tools"), sandbox.path(".venv")).unwrap();
    let outcome = init(&sandbox, "", &["--force"]);
    assert!(
        outcome.stdout.contains("asked palace-server")
            && outcome.stdout.contains("? It depends on no MCP SDK"),
        "{outcome}"
    );
}

#[test]
fn the_installed_package_finds_a_path_of_the_checkout() {
    let sandbox = project(&[NODE, ("data/a", "")]);
    init(
        &sandbox,
        "",
        &[
            "--no-launch",
            "--workflow",
            "--cmd=node dist/s.js --root=data",
        ],
    );
    let workflow = text(&sandbox, ".github/workflows/mcp-conform.yml");
    assert!(workflow.contains("--bin notes --cwd . -- "), "{workflow}");
}

#[test]
fn among_several_servers_nothing_is_written() {
    let sandbox = project(&[("a/package.json", NODE.1), ("b/package.json", NODE.1)]);
    let outcome = init(&sandbox, "", &[]);
    assert!(outcome.stdout.contains("in one of `a`, `b`"), "{outcome}");
    assert!(!sandbox.path("mcp-conform.json").exists());
}

#[test]
fn a_members_workflow_is_at_the_root_and_builds_packs_and_passes_the_keys() {
    let entry = json!({"command": "npx", "args": ["@tea/notes", "--stdio"], "env": {"GITHUB_KEY": "<key>", "LOG": "debug"}});
    let sandbox = project(&[
        (".git/HEAD", ""),
        ("package.json", r#"{"workspaces": ["p/*"]}"#),
        ("pnpm-lock.yaml", ""),
        ("README.md", &entry.to_string()),
        ("p/mcp/package.json", NODE.1),
    ]);
    let outcome = init(&sandbox, "p/mcp", &["--no-launch", "--workflow"]);
    assert!(
        outcome.stdout.contains("the server takes GITHUB_KEY:"),
        "{outcome}"
    );
    let path = ".github/workflows/mcp-conform-p-mcp.yml";
    let workflow = text(&sandbox, path);
    for part in [
        "working-directory: p/mcp\n",
        "- run: (cd ../.. && pnpm install)\n      - run: pnpm run build\n",
        "pnpm pack --pack-destination",
        "- run: mcp-conform run ",
        "- run: mcp-conform probe ",
        "/*.tgz --bin notes --env \"GITHUB_KEY=\\${env.GITHUB_KEY}\" -- --stdio\n",
        "          GITHUB_KEY: ${{ secrets.MCP_GITHUB_KEY }}\n",
    ] {
        assert!(workflow.contains(part), "{part} is not in {workflow}");
    }
    init(&sandbox, "p/mcp", &["--workflow", "--force"]);
    assert_eq!(text(&sandbox, path), workflow);
}

#[test]
fn a_private_variable_reaches_the_server_but_not_the_files() {
    let sandbox = Sandbox::default();
    let mut options = vec![
        "--workflow",
        "--env=TEA_KEY=sesame-41c7",
        "--env=TEA_MODE=fast",
        "--env=PALACE_PATH=${tmp}/p",
    ];
    let target = reference_target(&[]);
    options.extend(target.iter().map(String::as_str));
    let outcome = init(&sandbox, "", &options);
    assert!(
        outcome.stdout.contains("asked palace-server") && outcome.stdout.contains("set TEA_KEY,"),
        "{outcome}"
    );
    assert_eq!(
        configuration(&sandbox)["env"],
        json!({"TEA_KEY": "${env.TEA_KEY}", "TEA_MODE": "fast", "PALACE_PATH": "${tmp}/p"})
    );
    let workflow = text(&sandbox, ".github/workflows/mcp-conform.yml");
    assert!(
        workflow.contains("TEA_KEY: ${{ secrets.TEA_KEY }}") && !workflow.contains("41c7"),
        "{workflow}"
    );
}

#[cfg(unix)]
#[test]
fn a_variable_that_the_server_asks_for_is_named() {
    let sandbox = project(&[(
        "s.sh",
        "echo \"set TEA_API_KEY; the mode is $TEA_MODE\" >&2; exit 1",
    )]);
    let outcome = init(&sandbox, "", &["--env=TEA_MODE=fast", "--cmd=sh s.sh"]);
    assert!(outcome.stderr.contains("the mode is fast"), "{outcome}");
    assert!(
        outcome.stdout.contains("the server takes TEA_API_KEY:"),
        "{outcome}"
    );
}
