//! The three shapes of an option: a switch, one value, and a list of values.

use std::ffi::OsStr;
use std::path::Path;

use serde_json::Value as Json;

use super::values::{Rewrite, Value};

/// A field of `Options`. Errors say what to write instead.
pub(crate) trait Field {
    fn is_set(&self) -> bool;

    fn clear(&mut self);

    /// Takes one occurrence of its flag.
    fn add_word(&mut self, word: &OsStr) -> Result<(), String>;

    /// Takes the value of its key.
    fn add_json(&mut self, json: &Json) -> Result<(), String>;

    /// Takes what `over` has: a value replaces this one, and a list adds to it.
    fn overlay(&mut self, over: Self)
    where
        Self: Sized;

    fn takes_value(&self) -> bool {
        true
    }

    fn is_list(&self) -> bool {
        false
    }

    /// The only words that it takes, if they can be listed.
    fn choices(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// See [`Value::rewrite`].
    fn rewrite(&mut self, _change: Rewrite<'_>) {}

    /// See [`Value::anchor`].
    fn anchor(&mut self, _folder: &Path) {}
}

impl Field for bool {
    fn is_set(&self) -> bool {
        *self
    }

    fn clear(&mut self) {
        *self = false;
    }

    fn add_word(&mut self, _word: &OsStr) -> Result<(), String> {
        *self = true;
        Ok(())
    }

    fn add_json(&mut self, json: &Json) -> Result<(), String> {
        *self = json.as_bool().ok_or("write `true` or `false`")?;
        Ok(())
    }

    fn overlay(&mut self, over: Self) {
        *self |= over;
    }

    fn takes_value(&self) -> bool {
        false
    }
}

impl<T: Value> Field for Option<T> {
    fn is_set(&self) -> bool {
        self.is_some()
    }

    fn clear(&mut self) {
        *self = None;
    }

    fn add_word(&mut self, word: &OsStr) -> Result<(), String> {
        *self = Some(T::from_word(word)?);
        Ok(())
    }

    fn add_json(&mut self, json: &Json) -> Result<(), String> {
        *self = Some(T::from_json(json)?);
        Ok(())
    }

    fn overlay(&mut self, over: Self) {
        if over.is_some() {
            *self = over;
        }
    }

    fn choices(&self) -> Vec<&'static str> {
        T::choices()
    }

    fn rewrite(&mut self, change: Rewrite<'_>) {
        if let Some(value) = self {
            value.rewrite(change);
        }
    }

    fn anchor(&mut self, folder: &Path) {
        if let Some(value) = self {
            value.anchor(folder);
        }
    }
}

impl<T: Value> Field for Vec<T> {
    fn is_set(&self) -> bool {
        !self.is_empty()
    }

    fn clear(&mut self) {
        Vec::clear(self);
    }

    fn add_word(&mut self, word: &OsStr) -> Result<(), String> {
        self.push(T::from_word(word)?);
        Ok(())
    }

    fn add_json(&mut self, json: &Json) -> Result<(), String> {
        match json {
            Json::Array(items) => {
                for item in items {
                    self.push(T::from_json(item)?);
                }
            }
            Json::Object(members) => {
                for (name, value) in members {
                    self.push(T::from_member(name, value)?);
                }
            }
            one => self.push(T::from_json(one)?),
        }
        Ok(())
    }

    fn overlay(&mut self, over: Self) {
        self.extend(over);
    }

    fn is_list(&self) -> bool {
        true
    }

    fn choices(&self) -> Vec<&'static str> {
        T::choices()
    }

    fn rewrite(&mut self, change: Rewrite<'_>) {
        for value in self {
            value.rewrite(change);
        }
    }

    fn anchor(&mut self, folder: &Path) {
        for value in self {
            value.anchor(folder);
        }
    }
}
