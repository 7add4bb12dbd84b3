//! The limits, as data. None has been tried on its host, and they change between releases.

use super::Host::{self, Claude, Cursor, Gemini, OpenAi, VsCode};
use super::check::LimitKind;
use crate::protocol::Level;
use crate::rules::Violation;

pub(super) struct Limit<Owner = Host> {
    /// The host or the directory that has it.
    pub of: Owner,
    /// Unique for its owner. It is part of a finding's subject.
    pub id: &'static str,
    pub check: LimitKind,
    pub consequence: Consequence,
    pub says: &'static str,
    pub fix: &'static str,
    pub basis: Basis,
    pub source: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Consequence {
    /// The host refuses a tool, or the request that holds it.
    Rejects,
    /// The host rewrites or cuts something, or only some clients, modes or releases refuse it.
    /// For a directory, a reviewer may.
    Degrades,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Basis {
    /// In the vendor's own documentation or source.
    Documented,
    /// In an issue, a pull request or a third party's page.
    Reported,
}

impl<Owner> Limit<Owner> {
    /// A limit that is only reported may be out of date, so it is never more than advice.
    pub(super) fn can_fail(&self) -> bool {
        self.consequence == Consequence::Rejects && self.basis == Basis::Documented
    }

    /// `culprit` is `the server`, a tool or a file.
    pub(super) fn violation(&self, culprit: &str, fault: &str, fails: bool) -> Violation {
        let subject = format!("{}: {}", self.id, culprit.replace('`', ""));
        let message = format!("{culprit} {fault}: {} ({})", self.says, self.basis.name());
        Violation::new(subject, message)
            .at_most(if fails { Level::Must } else { Level::Advice })
            .hint(format!("{}. Source: {}", self.fix, self.source))
    }
}

impl Basis {
    fn name(self) -> &'static str {
        match self {
            Self::Documented => "documented",
            Self::Reported => "reported",
        }
    }
}

const CLAUDE_CODE: &str = "https://code.claude.com/docs/en/mcp";
const GEMINI_FUNCTIONS: &str = "https://cloud.google.com/vertex-ai/generative-ai/docs/reference/java/latest/com.google.cloud.vertexai.api.FunctionDeclarationOrBuilder";

pub(super) static LIMITS: &[Limit] = &[
    Limit {
        of: Claude,
        id: "name",
        check: LimitKind::Name("_-", 128),
        consequence: Consequence::Rejects,
        says: "the Anthropic API takes only letters, digits, `_` and `-`, up to 128",
        fix: "rename the tool",
        basis: Basis::Documented,
        source: "https://platform.claude.com/docs/agents-and-tools/tool-use/define-tools",
    },
    Limit {
        of: Claude,
        id: "prefixed-name",
        check: LimitKind::PrefixedName {
            added: "mcp____".len(),
            of_server: usize::MAX,
            most: 128,
        },
        consequence: Consequence::Rejects,
        says: "Claude Code leaves out a tool whose `mcp__SERVER__TOOL` is over 128",
        fix: "shorten the tool's name or the server's",
        basis: Basis::Documented,
        source: CLAUDE_CODE,
    },
    Limit {
        of: Claude,
        id: "long-name",
        check: LimitKind::NameLength(64),
        consequence: Consequence::Rejects,
        says: "Claude Desktop takes at most 64",
        fix: "shorten the name",
        basis: Basis::Reported,
        source: "https://github.com/l22-io/orchard-mcp/issues/14",
    },
    Limit {
        of: Claude,
        id: "parameter-names",
        check: LimitKind::ParameterNames("_.-", 64),
        consequence: Consequence::Rejects,
        says: "Claude Code takes only letters, digits, `_`, `.` and `-`, up to 64, or leaves the tool out",
        fix: "rename the parameter",
        basis: Basis::Documented,
        source: CLAUDE_CODE,
    },
    Limit {
        of: Claude,
        id: "root-combinator",
        check: LimitKind::NoRootKeyword(&["oneOf", "anyOf", "allOf"]),
        consequence: Consequence::Degrades,
        says: "the Anthropic API refuses that, so Claude Code merges the branches into one object",
        fix: "move the choice under a property, or check it in the tool",
        basis: Basis::Documented,
        source: CLAUDE_CODE,
    },
    Limit {
        of: OpenAi,
        id: "root-combinator",
        check: LimitKind::NoRootKeyword(&["oneOf", "anyOf", "allOf"]),
        consequence: Consequence::Rejects,
        says: "the OpenAI API then refuses the whole request",
        fix: "move the choice under a property, or check it in the tool",
        basis: Basis::Reported,
        source: "https://github.com/makenotion/notion-mcp-server/issues/340",
    },
    Limit {
        of: Claude,
        id: "valid-schema",
        check: LimitKind::ValidInDefaultDialect,
        consequence: Consequence::Rejects,
        says: "the Anthropic API takes only valid JSON Schema 2020-12",
        fix: "write the schema in 2020-12",
        basis: Basis::Documented,
        source: CLAUDE_CODE,
    },
    Limit {
        of: Claude,
        id: "boolean-property",
        check: LimitKind::NoBooleanProperty,
        consequence: Consequence::Rejects,
        says: "Claude Code then drops all of the server's tools",
        fix: "write `{}` for a value of any type",
        basis: Basis::Reported,
        source: "https://github.com/anthropics/claude-code/issues/92900",
    },
    Limit {
        of: Claude,
        id: "output-dialect",
        check: LimitKind::NoOutputDialect("draft-07"),
        consequence: Consequence::Rejects,
        says: "Claude Desktop and Claude Code then refuse each call",
        fix: "write the schema in 2020-12, and drop `$schema`",
        basis: Basis::Reported,
        source: "https://github.com/anthropics/claude-code/issues/86142",
    },
    Limit {
        of: Claude,
        id: "description",
        check: LimitKind::DescriptionLength(2048),
        consequence: Consequence::Degrades,
        says: "Claude Code cuts it at 2,048",
        fix: "shorten it, and put what matters first",
        basis: Basis::Reported,
        source: "https://github.com/anthropics/claude-code/issues/81268",
    },
    Limit {
        of: OpenAi,
        id: "name",
        check: LimitKind::Name("_-", 64),
        consequence: Consequence::Rejects,
        says: "the OpenAI API takes only letters, digits, `_` and `-`, up to 64",
        fix: "rename the tool",
        basis: Basis::Documented,
        source: "https://github.com/openai/openai-python/blob/main/src/openai/types/shared_params/function_definition.py",
    },
    Limit {
        of: OpenAi,
        id: "properties",
        check: LimitKind::RootHasProperties,
        consequence: Consequence::Rejects,
        says: "the OpenAI API needs it even when it is empty",
        fix: "add `\"properties\": {}`",
        basis: Basis::Reported,
        source: "https://github.com/github/copilot-cli/issues/1825",
    },
    Limit {
        of: OpenAi,
        id: "lookaround",
        check: LimitKind::NoLookaround,
        consequence: Consequence::Rejects,
        says: "the OpenAI API then refuses the whole request",
        fix: "simplify the pattern, or check the value in the tool",
        basis: Basis::Reported,
        source: "https://github.com/cline/cline/pull/14019",
    },
    Limit {
        of: OpenAi,
        id: "one-page",
        check: LimitKind::OnePage,
        consequence: Consequence::Degrades,
        says: "Codex reads only the first",
        fix: "list every tool on one page",
        basis: Basis::Reported,
        source: "https://github.com/openai/codex/issues/28858",
    },
    Limit {
        of: OpenAi,
        id: "strict",
        check: LimitKind::Strict,
        consequence: Consequence::Degrades,
        says: "a client that turns on strict mode is refused",
        fix: "require every property, close every object and drop `format: uri`",
        basis: Basis::Reported,
        source: "https://github.com/posit-dev/chatlas/pull/255",
    },
    Limit {
        of: Gemini,
        id: "name-start",
        check: LimitKind::NameStartsWithLetter,
        consequence: Consequence::Degrades,
        says: "the Gemini API needs a letter or `_` first, which Gemini CLI adds",
        fix: "rename the tool",
        basis: Basis::Documented,
        source: GEMINI_FUNCTIONS,
    },
    Limit {
        of: Gemini,
        id: "name",
        check: LimitKind::Name("_.:-", 64),
        consequence: Consequence::Degrades,
        says: "the Gemini API takes only letters, digits, `_`, `.`, `:` and `-`, up to 64, so Gemini CLI renames the tool",
        fix: "rename the tool",
        basis: Basis::Documented,
        source: GEMINI_FUNCTIONS,
    },
    Limit {
        of: Gemini,
        id: "shortened-name",
        check: LimitKind::PrefixedName {
            added: "mcp__".len(),
            of_server: usize::MAX,
            most: 63,
        },
        consequence: Consequence::Degrades,
        says: "Gemini CLI cuts out the middle of a `mcp_SERVER_TOOL` that is over 63",
        fix: "shorten the tool's name or the server's",
        basis: Basis::Documented,
        source: "https://github.com/google-gemini/gemini-cli/blob/main/packages/core/src/tools/mcp-tool.ts",
    },
    Limit {
        of: Gemini,
        id: "count",
        check: LimitKind::MostTools(512),
        consequence: Consequence::Rejects,
        says: "the Gemini API takes at most 512",
        fix: "offer fewer tools",
        basis: Basis::Documented,
        source: "https://github.com/googleapis/js-genai/blob/main/src/types.ts",
    },
    Limit {
        of: Gemini,
        id: "type-list",
        check: LimitKind::NoTypeList,
        consequence: Consequence::Degrades,
        says: "the Gemini API refuses that unless the client rewrites it",
        fix: "give one type, or use `anyOf`",
        basis: Basis::Reported,
        source: "https://github.com/anomalyco/opencode/issues/48073",
    },
    Limit {
        of: Gemini,
        id: "keywords",
        check: LimitKind::NoKeyword(&[
            "const",
            "exclusiveMinimum",
            "propertyNames",
            "$ref",
            "additionalProperties",
        ]),
        consequence: Consequence::Degrades,
        says: "the Gemini API refuses that unless the client rewrites it",
        fix: "write references out, and use `enum` and `minimum`",
        basis: Basis::Reported,
        source: "https://github.com/google-gemini/gemini-cli/issues/13326",
    },
    Limit {
        of: VsCode,
        id: "array-items",
        check: LimitKind::ArraysHaveItems,
        consequence: Consequence::Rejects,
        says: "VS Code then refuses the whole request",
        fix: "add `items`, even as `{}`",
        basis: Basis::Documented,
        source: "https://github.com/microsoft/vscode-copilot-chat/blob/main/src/extension/tools/common/toolSchemaNormalizer.ts",
    },
    Limit {
        of: VsCode,
        id: "count",
        check: LimitKind::MostTools(128),
        consequence: Consequence::Rejects,
        says: "VS Code sends at most 128 in a request",
        fix: "offer fewer tools",
        basis: Basis::Documented,
        source: "https://code.visualstudio.com/docs/agents/run/tools",
    },
    Limit {
        of: VsCode,
        id: "prefixed-name",
        check: LimitKind::PrefixedName {
            added: "mcp__".len(),
            of_server: 13,
            most: 64,
        },
        consequence: Consequence::Degrades,
        says: "VS Code cuts `mcp_SERVER_TOOL` off at 64",
        fix: "shorten the tool's name or the server's",
        basis: Basis::Documented,
        source: "https://github.com/microsoft/vscode/blob/main/src/vs/workbench/contrib/mcp/common/mcpServer.ts",
    },
    Limit {
        of: Cursor,
        id: "prefixed-name",
        check: LimitKind::PrefixedName {
            added: 0,
            of_server: usize::MAX,
            most: 60,
        },
        consequence: Consequence::Rejects,
        says: "Cursor takes at most 60 for the two names together",
        fix: "shorten the tool's name or the server's",
        basis: Basis::Reported,
        source: "https://github.com/awslabs/mcp/issues/1283",
    },
    Limit {
        of: Cursor,
        id: "count",
        check: LimitKind::MostTools(80),
        consequence: Consequence::Rejects,
        says: "Cursor takes at most 80 from all servers together",
        fix: "offer fewer tools",
        basis: Basis::Reported,
        source: "https://github.com/Snowflake-Labs/mcp/issues/77",
    },
    Limit {
        of: Cursor,
        id: "older-count",
        check: LimitKind::MostTools(40),
        consequence: Consequence::Degrades,
        says: "older releases of Cursor take at most 40 from all servers together",
        fix: "offer fewer tools",
        basis: Basis::Reported,
        source: "https://github.com/Snowflake-Labs/mcp/issues/77",
    },
];
