//! A sandbox, and a client for servers started in it.

use std::{
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdin, Command, ExitStatus, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Only a broken server is waited for this long.
pub const WATCHDOG: Duration = Duration::from_secs(60);
pub const LEGACY: &str = "2025-11-25";
pub const MODERN: &str = "2026-07-28";

pub struct Sandbox(pub TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn palace(&self) -> PathBuf {
        self.0.path().join("palace")
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_palace-server"));
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("PALACE_"))
        {
            command.env_remove(name);
        }
        command
            .args(args)
            .env("PALACE_PATH", self.palace())
            .current_dir(self.0.path());
        command
    }

    pub fn start(&self, args: &[&str]) -> Peer {
        Peer::spawn(self.command(args))
    }

    pub fn open(&self, args: &[&str], revision: &str) -> Peer {
        let mut peer = self.start(args);
        peer.open(revision);
        peer
    }

    /// What a command prints: JSON if it succeeds, and its stderr if not.
    pub fn run(&self, args: &[&str]) -> Result<Value, String> {
        let output = self.command(args).stdin(Stdio::null()).output().unwrap();
        if output.status.success() {
            Ok(serde_json::from_slice(&output.stdout).unwrap_or_default())
        } else {
            Err(String::from_utf8_lossy(&output.stderr).into_owned())
        }
    }

    pub fn hub(&self) -> Value {
        self.run(&["status"]).unwrap()["hub"].take()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = self.run(&["stop"]);
    }
}

/// Asks until the answer is yes. Each question is itself a round trip, so there is no sleep.
pub fn until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + WATCHDOG;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
    }
}

pub fn capabilities() -> Value {
    json!({ "sampling": {}, "elicitation": {}, "roots": {} })
}

pub fn modern_meta() -> Value {
    json!({ "io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": capabilities() })
}

pub fn initialize_params(revision: &str) -> Value {
    json!({ "protocolVersion": revision, "capabilities": capabilities(), "clientInfo": { "name": "test", "version": "1" } })
}

pub fn drawer(content: &str) -> Value {
    json!({ "wing": "w", "room": "r", "content": content })
}

pub struct Peer {
    child: Child,
    stdin: Option<ChildStdin>,
    lines: Receiver<String>,
    modern: bool,
    last_id: u64,
}

impl Peer {
    pub fn spawn(mut command: Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            stdout
                .lines()
                .try_for_each(|line| sender.send(line.unwrap()))
        });
        Self {
            stdin: child.stdin.take(),
            child,
            lines,
            modern: false,
            last_id: 0,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Returns the response to the opening request.
    pub fn open(&mut self, revision: &str) -> Value {
        self.modern = revision == MODERN;
        if self.modern {
            return self.request("server/discover", json!({}));
        }
        let response = self.request("initialize", initialize_params(revision));
        self.notify("notifications/initialized", json!({}));
        response
    }

    pub fn write(&mut self, line: impl AsRef<[u8]>) {
        self.stdin
            .as_mut()
            .unwrap()
            .write_all(&[line.as_ref(), b"\n"].concat())
            .unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    /// Sends a request without waiting, and returns its id.
    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        if self.modern {
            for (key, value) in modern_meta().as_object().unwrap() {
                if params["_meta"][key].is_null() {
                    params["_meta"][key] = value.clone();
                }
            }
        }
        self.last_id += 1;
        self.write(
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params })
                .to_string(),
        );
        self.last_id
    }

    pub fn send_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )
    }

    pub fn line(&self) -> String {
        self.lines
            .recv_timeout(WATCHDOG)
            .expect("a line from the server")
    }

    pub fn next(&self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    /// The response must be the very next message.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let response = self.next();
        assert_eq!(response["id"], id, "{response}");
        response
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.request(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )
    }

    /// The payload of a call that must succeed.
    pub fn payload(&mut self, tool: &str, arguments: Value) -> Value {
        let response = self.call(tool, arguments);
        let payload = &response["result"]["structuredContent"];
        assert!(payload.is_object(), "{response}");
        payload.clone()
    }

    /// The text of a call that must fail inside its result.
    pub fn failure(&mut self, tool: &str, arguments: Value) -> String {
        let response = self.call(tool, arguments);
        assert_eq!(response["result"]["isError"], true, "{response}");
        response["result"]["content"][0]["text"]
            .as_str()
            .unwrap()
            .into()
    }

    pub fn status(&mut self) -> Value {
        self.payload("palace_status", json!({}))
    }

    pub fn tools(&mut self) -> Vec<Value> {
        let (mut tools, mut params) = (Vec::new(), json!({}));
        loop {
            let page = self.request("tools/list", params)["result"].take();
            tools.extend(page["tools"].as_array().unwrap().clone());
            let Some(cursor) = page.get("nextCursor") else {
                return tools;
            };
            params = json!({ "cursor": cursor });
        }
    }

    /// Closes stdin, and returns what was still to come and how the process ended.
    pub fn finish(mut self) -> (Vec<Value>, ExitStatus) {
        self.stdin = None;
        let mut rest = Vec::new();
        loop {
            match self.lines.recv_timeout(WATCHDOG) {
                Ok(line) => rest.push(serde_json::from_str(&line).unwrap()),
                Err(RecvTimeoutError::Disconnected) => return (rest, self.child.wait().unwrap()),
                Err(RecvTimeoutError::Timeout) => panic!("the server did not exit"),
            }
        }
    }
}

/// Dropping a peer kills it.
impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
