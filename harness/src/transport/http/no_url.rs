//! Without the `http` feature there are no URLs, which spares the build the `url` crate and its Unicode tables.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Url(std::convert::Infallible);

impl Url {
    pub(crate) fn parse(_text: &str) -> Result<Self, String> {
        Err("mcp-conform was built without its `http` feature".to_owned())
    }

    pub(crate) fn join(&self, _reference: &str) -> Result<Self, String> {
        match self.0 {}
    }

    pub(crate) fn add_to_query(&mut self, _name: &str, _value: &str) {
        match self.0 {}
    }

    pub(crate) fn origin(&self) -> &str {
        match self.0 {}
    }

    pub(crate) fn address(&self) -> String {
        match self.0 {}
    }

    pub(crate) fn path(&self) -> &str {
        match self.0 {}
    }
}

impl fmt::Display for Url {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {}
    }
}
