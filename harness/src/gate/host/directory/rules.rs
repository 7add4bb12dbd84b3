//! The directories' rows of the table of limits. None has been tried on a submission.

use super::Directory::{self, Claude, OpenAi, Registry};
use super::{server_json, tools, writes};
use crate::gate::host::check::LimitKind;
use crate::gate::host::limits::{Basis, Consequence, Limit};

const CLAUDE_REVIEW: &str =
    "https://claude.com/docs/connectors/building/review-criteria, as of 2026-08";
const CLAUDE_POLICY: &str =
    "https://support.claude.com/en/articles/13145358, section 2, as of 2026-08";
const CLAUDE_CHECKLIST: &str = "directory-checklist.md in https://github.com/anthropics/claude-plugins-official, as of 2026-05";
const OPENAI_REVIEW: &str =
    "https://developers.openai.com/plugins/deploy/app-review, as of 2026-08";
const OPENAI_GUIDELINES: &str =
    "https://developers.openai.com/apps-sdk/app-submission-guidelines, as of 2026-08";
const OPENAI_BY_MCPJAM: &str = "the checks of https://github.com/MCPJam/inspector, as of 2026-08";
const REGISTRY_SCHEMA: &str =
    "server.schema.json in https://github.com/modelcontextprotocol/registry, as of 2026-08";
const REGISTRY_CODE: &str =
    "internal/validators in https://github.com/modelcontextprotocol/registry, as of 2026-08";

/// What each directory also asks, and no row checks.
pub(super) fn left_to_people(directory: Directory) -> &'static [&'static str] {
    match directory {
        Claude => &[
            "that each description is accurate, gives no orders and names the API of a free-form query",
            "that every tool works on a real account",
            "that no tool asks for chat history",
            "the kind of login",
            "the privacy policy, documentation, test account and permitted uses",
        ],
        OpenAi => &[
            "`openWorldHint`, whether a message or a payment can be undone, and your justification of each hint",
            "that names and descriptions are accurate and promote nothing",
            "that inputs and results hold no needless personal data",
            "the public endpoint, its domain and the content security policy of a view",
            "the privacy policy, test cases and permitted uses",
        ],
        Registry => &[
            "that you own the name's namespace",
            "that this version is new, and that each package is published where the registry accepts it",
            "remotes, icons, links and the labels of images",
        ],
    }
}

/// A row that the directory's own text demands.
const fn demanded(
    of: Directory,
    id: &'static str,
    check: LimitKind,
    [says, fix, source]: [&'static str; 3],
) -> Limit<Directory> {
    let (consequence, basis) = (Consequence::Rejects, Basis::Documented);
    Limit {
        of,
        id,
        check,
        consequence,
        says,
        fix,
        basis,
        source,
    }
}

/// A row that its text only suggests, or whose check cannot be sure.
const fn advised(
    of: Directory,
    id: &'static str,
    check: LimitKind,
    words: [&'static str; 3],
) -> Limit<Directory> {
    Limit {
        consequence: Consequence::Degrades,
        ..demanded(of, id, check, words)
    }
}

const fn tool(fault: fn(&serde_json::Value) -> Option<String>) -> LimitKind {
    LimitKind::Definition {
        fault,
        is_certain: |_| true,
    }
}

const MIXED_METHODS: LimitKind = LimitKind::Definition {
    fault: tools::mixed_methods,
    is_certain: tools::is_catch_all,
};
const HIDDEN_TEXT: LimitKind = LimitKind::Definition {
    fault: tools::hidden_text,
    is_certain: tools::is_encoded,
};

const SET_DESTRUCTIVE: &str = "set `destructiveHint: true`";
const UNSET_READ_ONLY: &str = "set `readOnlyHint: false`, or move the write to another tool";

#[rustfmt::skip]
pub(super) static LIMITS: &[Limit<Directory>] = &[
    demanded(Claude, "title", tool(tools::no_title), [
        "every tool needs one",
        "set `title` and `annotations.title`", CLAUDE_REVIEW]),
    advised(Claude, "annotations-title", tool(tools::title_outside_annotations), [
        "Anthropic's checklist asks for the second",
        "set both", CLAUDE_CHECKLIST]),
    demanded(Claude, "hints", tool(tools::neither_hint), [
        "every tool needs the one that applies",
        "set `readOnlyHint: true` if it only reads, and else `destructiveHint`", CLAUDE_REVIEW]),
    advised(Claude, "writer-hint", tool(tools::writer_without_hint), [
        "a tool that modifies or deletes data needs it",
        "set it to true, or to false if the tool only adds", CLAUDE_REVIEW]),
    demanded(Claude, "description", tool(tools::no_description), [
        "each tool has to be described",
        "say what it does, and when to call it", CLAUDE_POLICY]),
    demanded(Claude, "name-length", LimitKind::NameLength(64), [
        "the directory takes at most 64",
        "shorten the name", CLAUDE_REVIEW]),
    demanded(Claude, "mixed-methods", MIXED_METHODS, [
        "a tool that takes both safe and unsafe HTTP methods is refused",
        "split it into one tool that reads and others that write", CLAUDE_REVIEW]),
    demanded(Claude, "hidden-text", HIDDEN_TEXT, [
        "hidden or encoded instructions are refused",
        "remove it", CLAUDE_REVIEW]),
    demanded(Claude, "read-only", LimitKind::Writes(writes::though_read_only), [
        "that hint lets Claude call it without asking",
        UNSET_READ_ONLY, CLAUDE_REVIEW]),
    demanded(Claude, "destructive", LimitKind::Writes(writes::modifies_or_deletes), [
        "a tool that modifies or deletes data has to be marked",
        SET_DESTRUCTIVE, CLAUDE_REVIEW]),
    advised(Claude, "may-be-destructive", LimitKind::Writes(writes::may_overwrite), [
        "it has to be marked if that modifies data",
        "set `destructiveHint: true`, unless the tool only adds", CLAUDE_REVIEW]),

    demanded(OpenAi, "hints", tool(tools::unset_hints), [
        "every tool needs all three hints, as true or false",
        "set them, and check that your SDK does not leave out a false one", OPENAI_REVIEW]),
    demanded(OpenAi, "description", tool(tools::no_description), [
        "each tool needs one",
        "say what it does", OPENAI_GUIDELINES]),
    advised(OpenAi, "title", tool(tools::no_title), [
        "people have to be able to tell what a tool does, though no title is demanded",
        "set `title`", OPENAI_GUIDELINES]),
    Limit { basis: Basis::Reported, ..demanded(OpenAi, "name-length", LimitKind::NameLength(64), [
        "the directory takes at most 64",
        "shorten the name", OPENAI_BY_MCPJAM]) },
    advised(OpenAi, "mixed-methods", MIXED_METHODS, [
        "the hints have to fit the worst that a tool can do, so even its reads count as writes",
        "split it into one tool that reads and others that write", OPENAI_REVIEW]),
    advised(OpenAi, "hidden-text", HIDDEN_TEXT, [
        "a description has to be clear and accurate",
        "remove it", OPENAI_GUIDELINES]),
    demanded(OpenAi, "read-only", LimitKind::Writes(writes::though_read_only), [
        "a read-only tool may change nothing",
        UNSET_READ_ONLY, OPENAI_REVIEW]),
    demanded(OpenAi, "destructive", LimitKind::Writes(writes::deletes_or_overwrites), [
        "a tool that deletes or overwrites has to be marked",
        SET_DESTRUCTIVE, OPENAI_REVIEW]),
    advised(OpenAi, "may-be-destructive", LimitKind::Writes(writes::may_overwrite), [
        "it has to be marked if that overwrites anything",
        "set `destructiveHint: true`, unless the tool only adds", OPENAI_REVIEW]),
    advised(OpenAi, "read-only-file", LimitKind::Writes(writes::file_though_read_only), [
        "OpenAI counts even a log as a write",
        "set `readOnlyHint: false`, or name the file in the hint's justification", OPENAI_REVIEW]),
];

/// Only the command reads `server.json`.
#[cfg(feature = "cli")]
#[rustfmt::skip]
pub(super) static REGISTRY_LIMITS: &[Limit<Directory>] = &[
    demanded(Registry, "syntax", LimitKind::ServerJson(server_json::syntax), [
        "the registry reads no comments or trailing commas",
        "remove them", REGISTRY_CODE]),
    demanded(Registry, "required", LimitKind::ServerJson(server_json::required), [
        "the registry needs that",
        "add it as a string; names such as `registry_type` are of an older format", REGISTRY_CODE]),
    demanded(Registry, "values", LimitKind::ServerJson(server_json::values), [
        "the registry cannot read that",
        "write lists in `[]`, each `value` and `default` in quotes, `isRequired` without, and a transport as `stdio`, `streamable-http` or `sse`", REGISTRY_SCHEMA]),
    advised(Registry, "install", LimitKind::ServerJson(server_json::nothing_to_install), [
        "a host finds nothing there to install or to connect to",
        "list a remote, or a package of a type such as `npm`, `pypi` or `oci`", REGISTRY_SCHEMA]),
    demanded(Registry, "name", LimitKind::ServerJson(server_json::name), [
        "a name is a namespace, one `/` and a word, in letters, digits, `.`, `-` and, after the `/`, `_`",
        "write one such as `io.github.you/notes`", REGISTRY_SCHEMA]),
    demanded(Registry, "length", LimitKind::ServerJson(server_json::lengths), [
        "a description or a title may have 100, a name 200 and a version 255",
        "shorten it", REGISTRY_SCHEMA]),
    demanded(Registry, "size", LimitKind::ServerJson(server_json::sizes), [
        "the whole may have 128 KiB, and the publisher's `_meta` 4,096 bytes",
        "move the rest to a page that it links to", REGISTRY_CODE]),
    demanded(Registry, "range", LimitKind::ServerJson(server_json::ranges), [
        "the registry takes no range, and not `latest`",
        "write one exact version", REGISTRY_CODE]),
    demanded(Registry, "arguments", LimitKind::ServerJson(server_json::arguments), [
        "the registry refuses that",
        "give each a `type`, with a flag alone as `name` and what follows it as `value`", REGISTRY_CODE]),
    demanded(Registry, "package-name", LimitKind::ServerJson(server_json::package_name), [
        "hosts install the package that is listed",
        "correct `identifier` and `registryType`", REGISTRY_SCHEMA]),
    demanded(Registry, "package-version", LimitKind::ServerJson(server_json::package_version), [
        "hosts install the version that is listed",
        "raise each version in server.json with the package's", REGISTRY_SCHEMA]),
    demanded(Registry, "ownership", LimitKind::ServerJson(server_json::ownership), [
        "the registry lists only a package that claims the server's name",
        "put that name there, and publish the package before server.json", REGISTRY_CODE]),
    advised(Registry, "command", LimitKind::ServerJson(server_json::command), [
        "hosts give `npx` or `uvx` only the package's name, which does not start that command",
        "add a command with the package's name", REGISTRY_SCHEMA]),
    advised(Registry, "version", LimitKind::ListedVersion, [
        "it is meant to be the server's own version",
        "raise it with each release", REGISTRY_SCHEMA]),
    demanded(Registry, "starts", LimitKind::Starts { is_certain: true }, [
        "a host passes only what is declared",
        "declare what the server needs in `environmentVariables` or `packageArguments`, with `isRequired`", REGISTRY_SCHEMA]),
    advised(Registry, "may-not-start", LimitKind::Starts { is_certain: false }, [
        "a host passes only what is declared, and asks only for what is required",
        "mark what the server needs with `isRequired`; `--env` gives a declared variable a real value", REGISTRY_SCHEMA]),
];

#[cfg(feature = "cli")]
#[test]
fn each_row_has_a_date_and_an_id_of_its_own() {
    let mut seen = std::collections::BTreeSet::new();
    for limit in LIMITS.iter().chain(REGISTRY_LIMITS) {
        assert!(limit.source.contains(", as of 20"), "{}", limit.id);
        assert!(seen.insert((limit.of.name(), limit.id)), "{}", limit.id);
    }
}
