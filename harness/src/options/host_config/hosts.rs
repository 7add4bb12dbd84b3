//! Each host's ways, in one table. The rest of this folder only follows it.

use super::file::HostFile;
use crate::json::Node;
use crate::options::values::HostFormat as Format;

pub(super) struct HostProfile {
    /// A host has a second row for its plugins or extensions, which comes first.
    pub format: Format,
    pub title: &'static str,
    /// The folder that the host keeps in a project.
    pub folder: Option<&'static str>,
    /// Whether a file in any other folder shows that it is this host's.
    pub claims: fn(&HostFile) -> bool,
    /// Whether a file that lists `mcpServers`, and that no host claims, may be this host's.
    pub reads_unclaimed: bool,
    /// Where servers are listed, as keys joined by `.`. The first that the file has is used.
    pub listings: &'static [&'static str],
    pub layout: Layout,
    /// Files that lie in the project's own folder.
    pub project_files: &'static [&'static str],
    /// The keys of an entry that it heeds. Of two that mean the same, the later wins.
    pub keys: &'static [&'static [(&'static str, Key)]],
    pub syntax: Syntax,
    pub unset: Unset,
    /// Variables of its own that the file may use.
    pub variables: &'static [(&'static str, Builtin)],
    /// Variables that it adds to the server's environment.
    pub sets: &'static [(&'static str, Builtin)],
    /// What the server inherits of the host's environment.
    pub inherits: Inherits,
    /// Variables that it takes for empty in a URL or a header, so that no file can send them away.
    pub never_sent: &'static [&'static str],
    pub quirks: &'static [Quirk],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    /// Entries by name.
    Named,
    /// As `Named`, and again for each folder under `projects`.
    NamedAndProjects,
    /// One entry, which takes the file's `name`, and has `platform_overrides`.
    Single,
}

/// What a key of an entry means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Key {
    Program,
    Args,
    /// The program and its arguments in one array.
    CommandLine,
    Env,
    EnvFile,
    /// Names of variables to pass on.
    Forward,
    Cwd,
    /// Its transport is the entry's `type`.
    Url,
    /// Always Streamable HTTP.
    HttpUrl,
    Headers,
    /// Headers, each with the name of the variable that holds its value.
    HeadersFromEnv,
    BearerFromEnv,
    /// A command that prints headers.
    HeadersCommand,
    Timeout(Unit),
    StartupTimeout(Unit),
    OnlyTools,
    HiddenTools,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Seconds,
    Milliseconds,
}

/// How a variable is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// Only the host's own variables, as `${NAME}`.
    OwnOnly,
    /// `${NAME}` and `${NAME:-default}`.
    Braces,
    /// Those, and `$NAME`.
    Shell,
    /// `${env:NAME}`.
    Editor,
    /// `{env:NAME}` and `{file:PATH}`.
    Tags,
}

/// What becomes of a variable that is not set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unset {
    /// The host goes on, but the form can only be meant as a variable, so the user is asked for it.
    Error,
    Empty,
    /// It stays as written, except in `env` and `headers`, where it is empty.
    StaysOrEmpty,
}

#[derive(Clone, Copy)]
pub(super) enum Builtin {
    Project,
    ProjectName,
    /// The folder of the plugin, extension or bundle.
    Package,
    /// An empty folder for the plugin's data, which lasts for the run.
    Data,
    /// The home folder, or one in it.
    Home(&'static str),
    Separator,
    Text(&'static str),
}

#[derive(Clone, Copy)]
pub(super) enum Inherits {
    All,
    Only(&'static [&'static str]),
    /// All but those whose name or value matches, unless the name is listed under `allowed` in the file.
    AllBut {
        names: &'static str,
        values: &'static str,
        allowed: &'static str,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quirk {
    /// On Unix, a server starts in `/` and not in the project.
    StartsInRoot,
    /// A leading `~` in the command, an argument or `cwd` is the home folder.
    ExpandsTilde,
    /// A `PATH` in `env` is added to the end of the inherited one.
    AppendsPath,
    /// A value in `env` may be a number, or null to unset the variable.
    LooseEnv,
    /// An entry without `type` is taken for a local one, even if it has a URL.
    UrlNeedsType,
    /// `command` may be an object that holds `path`, `args` and `env`.
    NestedCommand,
    /// `${input:ID}` prompts the user, and a running editor knows `${config:…}` and the like.
    Prompts,
    /// `${user_config.ID}` is a setting, declared under this key of the file.
    UserSettings(&'static str),
    /// `mcp.allowed` and `mcp.excluded` name the servers that may start.
    ListsServers,
}

const LOCAL: &[(&str, Key)] = &[
    ("command", Key::Program),
    ("args", Key::Args),
    ("env", Key::Env),
];
const REMOTE: &[(&str, Key)] = &[("url", Key::Url), ("headers", Key::Headers)];
const CWD: &[(&str, Key)] = &[("cwd", Key::Cwd)];
const ENV_FILE: &[(&str, Key)] = &[("envFile", Key::EnvFile)];

const EDITOR_VARIABLES: &[(&str, Builtin)] = &[
    ("workspaceFolder", Builtin::Project),
    ("workspaceFolderBasename", Builtin::ProjectName),
    ("userHome", Builtin::Home("")),
    ("pathSeparator", Builtin::Separator),
    ("/", Builtin::Separator),
];

/// What holds unless a row says otherwise.
const USUAL: HostProfile = HostProfile {
    format: Format::ClaudeDesktop,
    title: "",
    folder: None,
    claims: |_| false,
    reads_unclaimed: false,
    listings: &["mcpServers"],
    layout: Layout::Named,
    project_files: &[],
    keys: &[LOCAL, REMOTE],
    syntax: Syntax::OwnOnly,
    unset: Unset::Error,
    variables: &[],
    sets: &[],
    inherits: Inherits::All,
    never_sent: &[],
    quirks: &[],
};

/// From modelcontextprotocol.io/docs/tools/debugging, which says only "a limited subset" of the
/// environment. The list is the one that the TypeScript SDK's client passes on.
#[rustfmt::skip]
const CLAUDE_DESKTOP: HostProfile = HostProfile {
    title: "Claude Desktop",
    claims: |file| file.name == "claude_desktop_config.json",
    reads_unclaimed: true,
    keys: &[LOCAL],
    inherits: Inherits::Only(FEW_VARIABLES),
    quirks: &[Quirk::StartsInRoot],
    ..USUAL
};

/// All that a server can count on inheriting.
#[rustfmt::skip]
pub(in crate::options) const FEW_VARIABLES: &[&str] = if cfg!(windows) {
    &[
        "APPDATA", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATH", "PROCESSOR_ARCHITECTURE",
        "PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "USERNAME", "USERPROFILE",
    ]
} else {
    &["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"]
};

/// From `shared/config.ts` in modelcontextprotocol/mcpb.
const BUNDLE: HostProfile = HostProfile {
    format: Format::Mcpb,
    claims: |file| file.at("server.mcp_config").is_some(),
    reads_unclaimed: false,
    listings: &["server.mcp_config"],
    layout: Layout::Single,
    variables: &[
        ("__dirname", Builtin::Package),
        ("HOME", Builtin::Home("")),
        ("DESKTOP", Builtin::Home("Desktop")),
        ("DOCUMENTS", Builtin::Home("Documents")),
        ("DOWNLOADS", Builtin::Home("Downloads")),
        ("pathSeparator", Builtin::Separator),
        ("/", Builtin::Separator),
    ],
    quirks: &[Quirk::StartsInRoot, Quirk::UserSettings("user_config")],
    ..CLAUDE_DESKTOP
};

/// From code.claude.com/docs/en/mcp.
#[rustfmt::skip]
const CLAUDE_CODE: HostProfile = HostProfile {
    format: Format::ClaudeCode,
    title: "Claude Code",
    claims: |file| {
        [".mcp.json", ".claude.json"].contains(&&*file.name) || file.folder_name == ".claude"
    },
    reads_unclaimed: true,
    layout: Layout::NamedAndProjects,
    project_files: &[".mcp.json"],
    keys: &[LOCAL, REMOTE, &[("headersHelper", Key::HeadersCommand)]],
    syntax: Syntax::Braces,
    sets: &[("CLAUDE_PROJECT_DIR", Builtin::Project)],
    never_sent: &[
        "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "HTTPS_PROXY", "NPM_TOKEN",
    ],
    quirks: &[Quirk::UrlNeedsType],
    ..USUAL
};

const PLUGIN_VARIABLES: &[(&str, Builtin)] = &[
    ("CLAUDE_PROJECT_DIR", Builtin::Project),
    ("CLAUDE_PLUGIN_ROOT", Builtin::Package),
    ("CLAUDE_PLUGIN_DATA", Builtin::Data),
];

const CLAUDE_PLUGIN: HostProfile = HostProfile {
    claims: |file| {
        let is_flat =
            || file.at("mcpServers").is_none() && has_entry_with(&file.root, &["command", "url"]);
        file.folder_name == ".claude-plugin"
            || file.name != ".claude.json" && file.text.contains("${CLAUDE_PLUGIN_")
            || file.name == ".mcp.json"
                && (file.folder.join(".claude-plugin/plugin.json").exists() || is_flat())
    },
    reads_unclaimed: false,
    listings: &["mcpServers", ""],
    layout: Layout::Named,
    project_files: &[],
    variables: PLUGIN_VARIABLES,
    sets: PLUGIN_VARIABLES,
    quirks: &[Quirk::UrlNeedsType, Quirk::UserSettings("userConfig")],
    ..CLAUDE_CODE
};

/// From `extHostMcpNode.ts` in microsoft/vscode.
const VS_CODE: HostProfile = HostProfile {
    format: Format::VsCode,
    title: "VS Code",
    folder: Some(".vscode"),
    claims: |file| {
        let has = |keys: &&str| file.at(keys).is_some();
        !has(&"mcpServers") && VS_CODE_LISTINGS.iter().any(has)
    },
    listings: VS_CODE_LISTINGS,
    project_files: &[".mcp.json"],
    keys: &[CWD, ENV_FILE, LOCAL, REMOTE],
    syntax: Syntax::Editor,
    variables: EDITOR_VARIABLES,
    quirks: &[
        Quirk::ExpandsTilde,
        Quirk::AppendsPath,
        Quirk::LooseEnv,
        Quirk::Prompts,
    ],
    ..USUAL
};

const VS_CODE_LISTINGS: &[&str] = &["servers", "mcp.servers"];

/// From users' reports: Cursor's source is closed.
const CURSOR: HostProfile = HostProfile {
    format: Format::Cursor,
    title: "Cursor",
    folder: Some(".cursor"),
    reads_unclaimed: true,
    keys: &[ENV_FILE, LOCAL, REMOTE],
    syntax: Syntax::Editor,
    variables: EDITOR_VARIABLES,
    quirks: &[Quirk::LooseEnv],
    ..USUAL
};

/// From `rmcp-client/src/utils.rs` in openai/codex.
#[rustfmt::skip]
const CODEX: HostProfile = HostProfile {
    format: Format::Codex,
    title: "Codex",
    folder: Some(".codex"),
    claims: |file| file.is_toml,
    listings: &["mcp_servers"],
    keys: &[CWD, LOCAL, &[
        ("env_vars", Key::Forward),
        ("url", Key::Url),
        ("http_headers", Key::Headers),
        ("env_http_headers", Key::HeadersFromEnv),
        ("bearer_token_env_var", Key::BearerFromEnv),
        ("startup_timeout_ms", Key::StartupTimeout(Unit::Milliseconds)),
        ("startup_timeout_sec", Key::StartupTimeout(Unit::Seconds)),
        ("tool_timeout_sec", Key::Timeout(Unit::Seconds)),
        ("enabled_tools", Key::OnlyTools),
        ("disabled_tools", Key::HiddenTools),
    ]],
    inherits: Inherits::Only(if cfg!(windows) {
        &[
            "APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATH", "PATHEXT", "PROGRAMDATA",
            "PROGRAMFILES", "PROGRAMFILES(X86)", "PROGRAMW6432", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP",
            "USERDOMAIN", "USERNAME", "USERPROFILE",
        ]
    } else {
        &[
            "HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",
            "__CF_USER_TEXT_ENCODING",
        ]
    }),
    ..USUAL
};

/// From `mcp-client.ts`, `environmentSanitization.ts` and `envVarResolver.ts` in google-gemini/gemini-cli.
#[rustfmt::skip]
const GEMINI: HostProfile = HostProfile {
    format: Format::Gemini,
    title: "Gemini CLI",
    folder: Some(".gemini"),
    claims: |file| file.name == "settings.json",
    reads_unclaimed: true,
    keys: &[CWD, LOCAL, REMOTE, &[
        ("httpUrl", Key::HttpUrl),
        ("timeout", Key::Timeout(Unit::Milliseconds)),
        ("includeTools", Key::OnlyTools),
        ("excludeTools", Key::HiddenTools),
    ]],
    syntax: Syntax::Shell,
    unset: Unset::StaysOrEmpty,
    sets: &[("GEMINI_CLI", Builtin::Text("1"))],
    inherits: Inherits::AllBut {
        names: "(?ix) auth | cert | credential | creds | key | passwd | password | private | secret | token
            | ^( aws_default_region | azure_(client|tenant)_id | client_id | connection_string | database_url
               | db_uri | firebase_project_id | google_cloud_(account|project) | slack_webhook_url
               | twilio_account_sid )$",
        values: r"(?ix-u) -----begin\ (certificate | (ec|openssh|pgp|rsa)\ private\ key)-----
            | (ftp|https?|smtp)://[\x21-\x39\x3b-\x7e]+:[\x21-\x3f\x41-\x7e]+@
            | (gh[oprsu]|github_pat)_\w{36} | aizasy[\w-]{33} | akia[a-z0-9]{16} | eyj[\w-]*\.[\w-]*\.
            | [rs]k_(live|test)_[a-z0-9]{24} | xox[abpr]-[a-z0-9-]",
        allowed: "security.environmentVariableRedaction.allowed",
    },
    quirks: &[Quirk::ListsServers],
    ..USUAL
};

const GEMINI_EXTENSION: HostProfile = HostProfile {
    folder: None,
    claims: |file| file.name == "gemini-extension.json",
    reads_unclaimed: false,
    variables: &[
        ("extensionPath", Builtin::Package),
        ("workspacePath", Builtin::Project),
        ("pathSeparator", Builtin::Separator),
        ("/", Builtin::Separator),
    ],
    ..GEMINI
};

/// From zed.dev/docs/ai/mcp and `stdio_transport.rs` in zed-industries/zed.
const ZED: HostProfile = HostProfile {
    format: Format::Zed,
    title: "Zed",
    folder: Some(".zed"),
    claims: |file| file.at("context_servers").is_some(),
    listings: &["context_servers"],
    quirks: &[Quirk::NestedCommand],
    ..USUAL
};

/// From `mcp/index.ts` and `config/variable.ts` in anomalyco/opencode.
const OPENCODE: HostProfile = HostProfile {
    format: Format::Opencode,
    title: "opencode",
    folder: Some(".opencode"),
    claims: |file| {
        file.name.starts_with("opencode.json")
            || file
                .at("mcp")
                .is_some_and(|servers| has_entry_with(servers, &["type"]))
    },
    listings: &["mcp"],
    project_files: &["opencode.json", "opencode.jsonc"],
    keys: &[
        CWD,
        REMOTE,
        &[("command", Key::CommandLine), ("environment", Key::Env)],
    ],
    syntax: Syntax::Tags,
    unset: Unset::Empty,
    ..USUAL
};

/// The first that claims a file has it, so those that go by its shape come before those that go by its name.
#[rustfmt::skip]
pub(super) static HOSTS: [HostProfile; 11] = [
    CODEX, BUNDLE, ZED, OPENCODE, VS_CODE, GEMINI_EXTENSION, CLAUDE_PLUGIN,
    CLAUDE_DESKTOP, CLAUDE_CODE, CURSOR, GEMINI,
];

/// Whether a member of `listing` is an object with a string under one of `keys`.
fn has_entry_with(listing: &Node, keys: &[&str]) -> bool {
    let has_text = |entry: &Node, key| entry.get(key).is_some_and(|value| value.as_str().is_ok());
    listing
        .members()
        .unwrap_or_default()
        .iter()
        .any(|entry| keys.iter().any(|key| has_text(&entry.value, key)))
}

impl HostProfile {
    /// The hosts that the file may belong to: one, unless nothing shows whose it is.
    pub(super) fn of(file: &HostFile, format: Option<Format>) -> Vec<&'static Self> {
        let rows = || {
            HOSTS
                .iter()
                .filter(|host| format.is_none_or(|format| format == host.format))
        };
        let owner = rows()
            .find(|host| host.folder == Some(&file.folder_name))
            .or_else(|| rows().find(|host| (host.claims)(file)))
            .or_else(|| format.and_then(|_| rows().next_back()));
        match owner {
            Some(host) => vec![host],
            None => rows().filter(|host| host.reads_unclaimed).collect(),
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = (&'static str, Key)> {
        self.keys.iter().copied().flatten().copied()
    }

    pub(super) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }
}
