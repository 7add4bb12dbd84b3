//! What is stored, and what a backend must be able to do with it.

use serde::{Deserialize, Serialize};

use super::StoreError;

/// A piece of text, filed in a room of a wing.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Drawer {
    pub id: String,
    pub wing: String,
    pub room: String,
    pub content: String,
    pub source_file: String,
    pub added_by: String,
    pub filed_at: String,
    /// Only a diary entry has a topic. Its author is `added_by`.
    pub topic: Option<String>,
}

/// An edge of the knowledge graph. The dates are `YYYY-MM-DD`, and inclusive.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Fact {
    pub id: String,
    pub subject: String,
    pub predicate: String,
    pub object: String,
    pub valid_from: Option<String>,
    pub valid_to: Option<String>,
}

/// A part of the palace. What is left out is not restricted.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Place {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wing: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub room: Option<String>,
}

/// The words of a text as search sees them. They hold nothing that could be query syntax.
pub fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

/// One collection in one kind of store. A write has reached the operating system when it returns.
pub trait Backend: Send {
    /// Returns false, and changes nothing, if the id is taken.
    fn add_drawer(&mut self, drawer: &Drawer) -> Result<bool, StoreError>;
    fn drawer(&mut self, id: &str) -> Result<Option<Drawer>, StoreError>;
    /// Each wing and room with its number of drawers, in order of name.
    fn rooms(&mut self) -> Result<Vec<(String, String, u32)>, StoreError>;
    /// Drawers that hold any of the words, best first.
    fn search(
        &mut self,
        words: &[String],
        place: &Place,
        limit: u32,
    ) -> Result<Vec<Drawer>, StoreError>;
    /// An agent's newest entries, newest first, and how many there are in all.
    fn diary(
        &mut self,
        agent: &str,
        wing: Option<&str>,
        limit: u32,
    ) -> Result<(Vec<Drawer>, u32), StoreError>;
    /// Returns false, and changes nothing, if the id is taken.
    fn add_fact(&mut self, fact: &Fact) -> Result<bool, StoreError>;
    /// The facts with this subject or object, ignoring ASCII case, oldest first.
    fn facts(&mut self, entity: &str) -> Result<Vec<Fact>, StoreError>;
}
