//! The four paged lists.

use serde_json::Value;

use crate::json::Packed;

/// A tool, resource, template or prompt, as it was listed.
#[derive(Clone, Debug)]
pub(crate) struct ListItem {
    /// Its name or URI, if that is a string.
    pub key: Option<String>,
    pub definition: Packed,
}

impl ListItem {
    pub(crate) fn new(kind: ListKind, definition: &Value) -> Self {
        Self {
            key: definition[kind.key()].as_str().map(str::to_owned),
            definition: Packed::new(definition),
        }
    }
}

/// One of the lists that a server hands out page by page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum ListKind {
    Tools,
    Resources,
    Templates,
    Prompts,
}

impl ListKind {
    pub(crate) const ALL: [Self; 4] =
        [Self::Tools, Self::Resources, Self::Templates, Self::Prompts];

    /// The spelling in case files.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Templates => "templates",
            other => other.member(),
        }
    }

    pub(crate) fn method(self) -> &'static str {
        match self {
            Self::Tools => "tools/list",
            Self::Resources => "resources/list",
            Self::Templates => "resources/templates/list",
            Self::Prompts => "prompts/list",
        }
    }

    /// The member of a result that holds the page's items.
    pub(crate) fn member(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Resources => "resources",
            Self::Templates => "resourceTemplates",
            Self::Prompts => "prompts",
        }
    }

    /// The server capability that promises this list.
    pub(crate) fn capability(self) -> &'static str {
        match self {
            Self::Templates => "resources",
            other => other.member(),
        }
    }

    /// The member that identifies an item.
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Tools | Self::Prompts => "name",
            Self::Resources => "uri",
            Self::Templates => "uriTemplate",
        }
    }

    pub(crate) fn of_method(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.method() == method)
    }

    /// What one of its items is called.
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Tools => "tool",
            Self::Prompts => "prompt",
            Self::Templates => "resource template",
            Self::Resources => "resource",
        }
    }
}
