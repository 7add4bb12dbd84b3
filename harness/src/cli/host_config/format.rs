//! Whose file it is, and where that host keeps things.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::json::{Member, Node};

pub(super) use crate::cli::values::HostFormat as Format;
use Format::{ClaudeCode, ClaudeDesktop, Codex, Cursor, Gemini, VsCode};

/// Keys of an entry that change the launch, and the hosts that heed each.
pub(super) const OWN_KEYS: [(&str, &[Format]); 9] = [
    ("cwd", &[VsCode, Codex, Gemini]),
    ("envFile", &[VsCode, Cursor]),
    ("url", &[ClaudeCode, VsCode, Cursor, Codex, Gemini]),
    ("httpUrl", &[Gemini]),
    ("headers", &[ClaudeCode, VsCode, Cursor, Gemini]),
    ("http_headers", &[Codex]),
    ("env_http_headers", &[Codex]),
    ("env_vars", &[Codex]),
    ("bearer_token_env_var", &[Codex]),
];

pub(super) fn is_toml(path: &Path, text: &str) -> bool {
    path.extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("toml"))
        || text.lines().any(|line| line.starts_with("[mcp_servers"))
}

fn last_name(path: Option<&Path>) -> String {
    let name = path.and_then(Path::file_name).unwrap_or_default();
    name.to_string_lossy().to_lowercase()
}

impl Format {
    /// The hosts that a JSON file may belong to, which all keep their servers under the same key.
    pub(super) fn guess(path: &Path, file: &Node) -> Vec<Self> {
        let has_vs_code_shape = file.get("mcpServers").is_none() && VsCode.servers(file).is_ok();
        match (&*last_name(path.parent()), &*last_name(Some(path))) {
            (".cursor", _) => vec![Cursor],
            (".vscode", _) => vec![VsCode],
            (".gemini", _) => vec![Gemini],
            (_, "claude_desktop_config.json") => vec![ClaudeDesktop],
            _ if has_vs_code_shape => vec![VsCode],
            (".claude", _) | (_, ".mcp.json" | ".claude.json") => vec![ClaudeCode],
            (_, "settings.json") => vec![Gemini],
            _ => vec![ClaudeDesktop, ClaudeCode, Cursor, Gemini],
        }
    }

    pub(super) fn title(self) -> &'static str {
        match self {
            ClaudeDesktop => "Claude Desktop",
            ClaudeCode => "Claude Code",
            VsCode => "VS Code",
            Cursor => "Cursor",
            Codex => "Codex",
            Gemini => "Gemini CLI",
        }
    }

    pub(super) fn servers(self, file: &Node) -> Result<&Node> {
        file.members()?;
        let (key, holder) = match self {
            // In `settings.json` they are one level down.
            VsCode => ("servers", file.get("mcp").unwrap_or(file)),
            Codex => ("mcp_servers", file),
            _ => ("mcpServers", file),
        };
        holder.get(key).ok_or_else(|| {
            file.error(
                format!("the file has no `{key}`"),
                "list the servers under that key, or name another host with `--host-format`",
            )
        })
    }

    pub(super) fn heeds(self, key: &str) -> bool {
        (OWN_KEYS.iter()).all(|(own, hosts)| *own != key || hosts.contains(&self))
    }

    /// Whether this host could reach the entry's server in a way that can be tested.
    pub(super) fn suits(self, entry: &Node) -> bool {
        entry.get("command").is_some() || self.url(entry).is_some_and(|(_, is_sse)| !is_sse)
    }

    /// The entry's URL, and whether the host takes it for the HTTP+SSE transport.
    pub(super) fn url(self, entry: &Node) -> Option<(&Node, bool)> {
        let get = |key| entry.get(key).filter(|_| self.heeds(key));
        let is_sse = match entry.get("type").and_then(|node| node.as_str().ok()) {
            Some(kind) => kind == "sse",
            None => self == Gemini,
        };
        (get("httpUrl").map(|url| (url, false))).or_else(|| Some((get("url")?, is_sse)))
    }

    /// The value that turns the server off, if one does.
    pub(super) fn disabler<'a>(file: &'a Node, server: &'a Member) -> Result<Option<&'a Node>> {
        for (key, off) in [("enabled", false), ("disabled", true)] {
            if let Some(node) = server.value.get(key)
                && node.as_bool()? == off
            {
                return Ok(Some(node));
            }
        }
        // Gemini CLI keeps lists of names beside the entries.
        for (key, off) in [("allowed", false), ("excluded", true)] {
            if let Some(list) = file.get("mcp").and_then(|settings| settings.get(key))
                && (list.as_array()?.iter()).any(|name| name.as_str() == Ok(server.name())) == off
            {
                return Ok(Some(list));
            }
        }
        Ok(None)
    }

    /// The project that the file belongs to. One in the home folder serves whichever is open: this one.
    pub(super) fn workspace(self, path: &Path) -> PathBuf {
        let own_folder = match self {
            VsCode => ".vscode",
            Cursor => ".cursor",
            Codex => ".codex",
            Gemini => ".gemini",
            ClaudeDesktop | ClaudeCode => "",
        };
        let is_home = |folder: &Path| {
            std::env::home_dir().and_then(|home| home.canonicalize().ok())
                == folder.canonicalize().ok()
        };
        let project = match path.parent() {
            folder if last_name(Some(path)) == ".mcp.json" => folder,
            Some(folder) if last_name(Some(folder)) == own_folder => {
                folder.parent().filter(|folder| !is_home(folder))
            }
            _ => None,
        };
        project.map_or_else(
            || std::env::current_dir().unwrap_or_default(),
            Path::to_owned,
        )
    }
}
