//! Writing a target into a file that is made to be run, with `${env.NAME}` for each private value.

use std::collections::BTreeSet;

use super::private::Private;
use super::{command, spans_of};

/// Keeps the variables of one file apart.
#[derive(Default)]
pub(crate) struct Templates {
    private: Private,
    /// The variables that were written.
    pub variables: BTreeSet<String>,
}

impl Templates {
    pub(crate) fn command(&mut self, words: &[&str]) -> Vec<String> {
        let mut templates = Vec::new();
        for (word, text) in command::read(words, true).iter().zip(words) {
            // The script of `sh -c` is the server's launch, so only the values in it are taken out.
            if command::is_script(word.name, word.value) {
                self.private.note_words_of(word.value);
            } else if !word.value.contains("${") {
                self.private.note_named(word.name, word.value);
            }
            templates.push(self.text(text));
        }
        templates
    }

    /// The value of one of the server's variables.
    pub(crate) fn variable(&mut self, name: &str, value: &str) -> String {
        if !command::is_reference(value) {
            self.private.note_named(name, value);
        }
        self.text(value)
    }

    pub(crate) fn url(&mut self, url: &str) -> String {
        self.private.note_url(url);
        self.text(url)
    }

    fn text(&mut self, text: &str) -> String {
        let spans = spans_of(&[&self.private.values], text);
        let (mut template, mut done) = (String::new(), 0);
        for span in spans {
            let value = &text[span.clone()];
            self.private.values.add(value);
            self.private.name("", value);
            let name = self.private.variable_for(value).unwrap_or("SECRET");
            template += &format!("{}${{env.{name}}}", &text[done..span.start]);
            self.variables.insert(name.to_owned());
            done = span.end;
        }
        template + &text[done..]
    }
}
