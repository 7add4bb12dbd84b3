//! The reference image under real engines, which `fixtures/docker/` starts and builds.
#![cfg(target_os = "linux")]

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::cleanup::{eventually, signal};
use crate::support::{MCP_CONFORM, Outcome, Sandbox, assert_refused};

const IMAGE: &str = "mcp-conform-palace:test";
const OWN_CASE: &[&str] = &[
    "run",
    "--suite=none",
    "--cases=case.json",
    "--revision=2025-11-25",
];

/// One engine, and a label that tells a test's containers from those of the others.
struct Bay {
    engine: &'static str,
    label: String,
    sandbox: Sandbox,
}

/// Runs `test` under each engine, and then looks for what it left.
fn with_each_engine(test: impl Fn(&Bay)) {
    std::env::var_os("MCP_CONFORM_ENGINES").expect("start fixtures/docker/engines.sh");
    for engine in ["docker", "podman"] {
        let sandbox = Sandbox::default();
        let label = format!("test={}", sandbox.home().display());
        let bay = Bay {
            engine,
            label,
            sandbox,
        };
        test(&bay);
        assert_eq!(bay.containers("--all"), "", "left under {engine}");
    }
}

impl Bay {
    fn command(&self, options: &[&str]) -> Command {
        let mut command = self.sandbox.command(MCP_CONFORM);
        command.args([
            options[0],
            "--format=json",
            "--docker",
            IMAGE,
            "--engine",
            self.engine,
        ]);
        command.args(&options[1..]);
        command.arg(format!("--docker-arg=--label={}", self.label));
        command
    }

    /// The image holds no shell, so it borrows this machine's.
    fn shell(&self, options: &[&str], script: &str) -> Command {
        let mut command = self.command(options);
        for folder in ["/usr", "/lib", "/lib64"] {
            command.arg(format!("--docker-arg=--volume={folder}:{folder}:ro"));
        }
        command.args([
            "--docker-arg=--entrypoint=/usr/bin/dash",
            "--",
            "-c",
            script,
        ]);
        command
    }

    fn containers(&self, which: &str) -> String {
        let filter = format!("--filter=label={}", self.label);
        let listed = Outcome::of(Command::new(self.engine).args([
            "ps",
            "--quiet",
            "--filter=label=mcp-conform",
            which,
            &filter,
        ]));
        assert_eq!(listed.status, Some(0), "{listed}");
        listed.stdout
    }

    /// The real engine, which first runs `script`.
    fn wrapped(&self, script: &str) -> String {
        let wrapper = format!("#!/bin/sh\n{script}\nexec {} \"$@\"\n", self.engine);
        let path = self.sandbox.write("engine", wrapper);
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        format!("--engine={}", path.display())
    }
}

/// The address of a registry that has nothing, so that no public one is asked.
fn empty_registry() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
        }
    });
    address
}

#[test]
fn a_missing_engine_is_named() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command(MCP_CONFORM);
    command
        .env("PATH", sandbox.home())
        .args(["smoke", "--docker", IMAGE]);
    assert_refused(&Outcome::of(&mut command), &["no container engine"]);
}

#[test]
#[ignore = "needs Docker and Podman"]
fn the_core_suite_passes() {
    with_each_engine(|bay| {
        let outcome = Outcome::of(&mut bay.command(&["run", "--fail-on=warn"]));
        assert_eq!(outcome.status, Some(0), "{outcome}");
        assert_eq!(outcome.report().of("process/no-orphans")[0].status, "pass");
    });
}

#[test]
#[ignore = "needs Docker and Podman"]
fn variables_and_tmp_reach_any_user() {
    with_each_engine(|bay| {
        let case = json!({
            "title": "The container can write in tmp",
            "env": {"HOME": "${tmp}", "DOCKER_HOST": "for the container", "LINES": "a\nb"},
            "steps": [{"stop": "main", "expect": {"stderr": {"$$regex": "for the container,a\nb,hidden-1"}}}],
        });
        bay.sandbox.write("case.json", case.to_string());
        let more = [
            "--env=PATH=/usr/bin",
            "--env=KEY=hidden-1",
            "--docker-arg=--user=1234",
        ];
        let script =
            r#"echo "$DOCKER_HOST,$LINES,$KEY" >&2; mkdir "$HOME/made" && exec /palace-server"#;
        let logging = bay.wrapped(r#"echo "$@" >>arguments"#);
        let mut command = bay.shell(&[OWN_CASE, &more, &[&logging]].concat(), script);
        let outcome = Outcome::of(command.env("TMPDIR", bay.sandbox.fault_state()));
        assert_eq!(outcome.report().of("case")[0].status, "pass", "{outcome}");
        let arguments = std::fs::read_to_string(bay.sandbox.path("arguments")).unwrap();
        assert!(arguments.contains("--env-file") && !arguments.contains("hidden-1"));
        assert_eq!(bay.sandbox.fault_state().read_dir().unwrap().count(), 0);
    });
}

#[test]
#[ignore = "needs Docker and Podman"]
fn a_process_one_that_ignores_eof_and_term_is_reported() {
    with_each_engine(|bay| {
        let script = "/palace-server; exec /usr/bin/sleep 120";
        let outcome = Outcome::of(&mut bay.shell(&["smoke", "--timeout=2s"], script));
        for id in ["core/shutdown/exit-on-eof", "process/stops-on-term"] {
            assert_eq!(outcome.report().of(id)[0].status, "advice", "{outcome}");
        }
    });
}

#[test]
#[ignore = "needs Docker and Podman"]
fn a_hang_leaves_nothing() {
    with_each_engine(|bay| {
        let options = ["smoke", "--startup-timeout=4s"];
        let outcome = Outcome::of(&mut bay.shell(&options, "exec /usr/bin/sleep 120"));
        assert_eq!(outcome.report().ids("fail"), ["server/opens"], "{outcome}");

        let stuck = bay.wrapped(r#"[ "$1" != run ] || sleep 120"#);
        let outcome = Outcome::of(bay.command(&options).arg(stuck));
        assert_refused(&outcome, &["did not create the container"]);
    });
}

#[test]
#[ignore = "needs Docker and Podman"]
fn a_signal_leaves_nothing() {
    with_each_engine(|bay| {
        let running = "--filter=status=running";
        for (name, which) in [
            ("INT", running),
            ("TERM", "--all"),
            ("KILL", running),
            ("KILL", "--all"),
        ] {
            let (mut command, tmp) = (
                bay.shell(&["run"], "exec /usr/bin/sleep 120"),
                bay.sandbox.fault_state(),
            );
            let mut harness = command
                .env("TMPDIR", &tmp)
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            eventually("a container appears", || !bay.containers(which).is_empty());
            signal(name, harness.id().into());
            assert_eq!(
                harness.wait().unwrap().code(),
                (name != "KILL").then_some(130)
            );
            // The watcher removes folders after containers.
            eventually("the folders go", || tmp.read_dir().unwrap().count() == 0);
            assert_eq!(bay.containers("--all"), "", "after {name}");
        }
    });
}

#[test]
#[ignore = "needs Docker and Podman"]
fn a_cases_sandbox_and_tmp_beat_the_users_variables() {
    with_each_engine(|bay| {
        let status =
            json!({"call": "palace_status", "expect": {"payload": {"palace": "${tmp}/palace"}}});
        let plain = json!({"title": "t", "steps": [status]});
        let sandboxed =
            json!({"title": "t", "env": {"PALACE_PATH": "${tmp}/palace"}, "steps": [status]});
        bay.sandbox.write("variables", "PALACE_PATH=/data/live\n");
        for (case, own, options) in [
            (&sandboxed, "--env=A=1", "-ie PALACE_PATH=/data/live"),
            (&sandboxed, "--env=A=1", "-i --env-file variables"),
            (
                &sandboxed,
                "--env=PALACE_PATH=/data/live",
                "-i -e PALACE_PATH",
            ),
            (
                &plain,
                "--env=PALACE_PATH=${tmp}/palace",
                "-i -e PALACE_PATH",
            ),
            (&plain, "--env=A=1", "-i -e PALACE_PATH=${tmp}/palace"),
        ] {
            bay.sandbox.write("case.json", case.to_string());
            let line = format!("{} run --label {} {options} {IMAGE}", bay.engine, bay.label);
            let outcome = bay
                .sandbox
                .run([OWN_CASE, &["--format=json", own, "--cmd", &line]].concat());
            assert_eq!(
                outcome.report().of("case")[0].status,
                "pass",
                "{options}: {outcome}"
            );
        }
        let scratch = [OWN_CASE, &["--env=PALACE_PATH=${tmp}/palace"]].concat();
        let outcome = Outcome::of(&mut bay.command(&scratch));
        assert_eq!(outcome.report().of("case")[0].status, "pass", "{outcome}");
    });
}

#[test]
#[ignore = "needs Docker and Podman"]
fn an_image_is_pulled_once_and_for_the_platform() {
    with_each_engine(|bay| {
        // There is no registry, so a pull only leaves a note.
        let engine = bay.wrapped(r#"[ $1 != pull ] || { echo "$@" >>pulls; exit; }"#);
        let pulls = |option: &str| {
            let file = bay.sandbox.write("pulls", "");
            let outcome = Outcome::of(&mut bay.command(&["smoke", &engine, option]));
            (outcome.status, std::fs::read_to_string(file).unwrap())
        };
        assert_eq!(
            pulls("--docker-arg=--pull=always"),
            (Some(0), format!("pull {IMAGE}\n"))
        );
        assert_eq!(
            pulls("--docker-arg=--platform=linux/amd64"),
            (Some(0), String::new())
        );
        let other = format!("pull --platform linux/arm64 {IMAGE}\n");
        assert_eq!(
            pulls("--docker-arg=--platform=linux/arm64"),
            (Some(2), other)
        );
    });
}

#[test]
#[ignore = "needs Docker and Podman"]
fn a_command_line_is_checked_and_cleaned_up() {
    with_each_engine(|bay| {
        let run = |options: &str| {
            let line = format!("{} run --label {} {options} {IMAGE}", bay.engine, bay.label);
            bay.sandbox
                .run(["run", "--filter=core/tools/list", "--cmd", &line])
        };
        assert_refused(&run("-it"), &["remove `-t`"]);
        assert_refused(&run("--rm"), &["add `-i`"]);
        // Without `--rm`, and with a name that two launches cannot share.
        let outcome = run(&format!("-i --name mcp-conform-{}", std::process::id()));
        assert_eq!(outcome.status, Some(0), "{outcome}");
    });
}

#[test]
#[ignore = "needs Docker and Podman"]
fn an_engines_failure_is_no_finding() {
    with_each_engine(|bay| {
        let smoke = |option: &str| Outcome::of(bay.command(&["smoke"]).arg(option));
        assert_refused(
            &smoke(&format!("--docker={}/missing", empty_registry())),
            &["cannot find or pull"],
        );
        assert_refused(&smoke("--docker-arg=--no-such=1"), &["unknown flag"]);
        assert_refused(&smoke("--docker-arg=--entrypoint=/missing"), &["/missing"]);
        assert_refused(
            &smoke("--docker-arg=--restart=always"),
            &["remove `--restart`"],
        );
        let script = bay.sandbox.write("script", "#!/no/interpreter\n");
        std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
        // Podman drops a container's output when input arrives after the container has ended,
        // so it gets none here. docs/docker.md states that limit.
        let no_input = (bay.engine == "podman").then(|| bay.wrapped("exec </dev/null"));
        for init in ["--init=false", "--init"] {
            let volume = format!("--volume={}:/script", script.display());
            let options =
                [init, &volume, "--entrypoint=/script"].map(|word| format!("--docker-arg={word}"));
            assert_refused(
                &Outcome::of(bay.command(&["smoke"]).args(options).args(&no_input)),
                &["entry point"],
            );
        }
        // As newer clients end when their daemon is down.
        let down = bay.wrapped("echo failed to connect to the API >&2; exit 1");
        let outcome = Outcome::of(&mut bay.command(&["smoke", &down, "--docker-arg=--pull=never"]));
        assert_refused(&outcome, &["does not work", "failed to connect"]);
        assert!(!outcome.stderr.contains("may be left"), "{outcome}");
        let crash = Outcome::of(&mut bay.shell(&["smoke"], "echo Error: bad >&2; exit 1"));
        assert_eq!(crash.report().ids("fail"), ["server/opens"], "{crash}");
        if bay.engine == "docker" {
            let down = format!("unix://{}", bay.sandbox.path("down.sock").display());
            let outcome = Outcome::of(bay.command(&["smoke"]).env("DOCKER_HOST", down));
            assert_refused(&outcome, &["down.sock"]);
        }
    });
}

#[test]
#[ignore = "needs Docker and Podman"]
fn a_pull_is_not_start_up() {
    with_each_engine(|bay| {
        // There is no registry, so the pull takes its time and gives the image another name.
        let (engine, absent) = (bay.engine, format!("{}/absent", empty_registry()));
        let pull = format!("[ $1 != pull ] || {{ sleep 7; exec {engine} tag {IMAGE} $2; }}");
        let mut smoke = bay.command(&["smoke", "--startup-timeout=6s", "--docker", &absent]);
        let outcome = Outcome::of(smoke.arg(bay.wrapped(&pull)));
        let removal = Outcome::of(Command::new(engine).args(["rmi", &absent]));
        assert_eq!(
            (outcome.status, removal.status),
            (Some(0), Some(0)),
            "{outcome}"
        );
    });
}

#[test]
#[ignore = "needs Docker and Podman"]
fn an_ordinary_user_can_remove_what_a_containers_root_made() {
    const NOBODY: u32 = 65534;
    with_each_engine(|bay| {
        // The tests' Podman has no daemon that could act for another user.
        if bay.engine != "docker" {
            return;
        }
        let case = json!({"title": "Writes as root", "env": {"TO": "${tmp}"}, "steps": [{"list": "tools"}]});
        bay.sandbox.write("case.json", case.to_string());
        let script =
            r#"(umask 077; mkdir -p "$TO/a/b" && : >"$TO/a/b/file") && exec /palace-server"#;
        let (binary, tmp) = (bay.sandbox.path("mcp-conform"), bay.sandbox.fault_state());
        // By another process, so that no thread of this one holds the copy open when it is run.
        Outcome::of(Command::new("cp").arg(MCP_CONFORM).arg(&binary));
        chown(&tmp, Some(NOBODY), None).unwrap();
        let socket = std::env::var("DOCKER_HOST").unwrap().replace("unix://", "");
        let mut command = bay.sandbox.command(binary);
        command
            .uid(NOBODY)
            .gid(std::fs::metadata(socket).unwrap().gid())
            .env("TMPDIR", &tmp);
        let outcome = Outcome::of(command.args(bay.shell(OWN_CASE, script).get_args()));
        assert_eq!(outcome.report().of("case")[0].status, "pass", "{outcome}");
        assert_eq!(tmp.read_dir().unwrap().count(), 0);
    });
}
