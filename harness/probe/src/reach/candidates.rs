//! The values that could stand at a place in the arguments, once a call has been refused.

use std::path::Path;

use serde_json::Value;

use super::{USUAL_EXTENSION, guess};
use crate::catalog::{Operation, Role, names};
use crate::generate::{self, Fill, Member};
use crate::pool::Slot;
use crate::text::expressions;
use crate::walk::Walk;
use crate::{TMP, json, safety, samples, tracer};

expressions! {
    NO_FILE = r"(?i)no such file|file.{0,80}(not found|not exist)|(path|directory|folder).{0,9}(not found|not exist)|any file";
    /// Of what a refusal quotes, anything else is code, or the id of a session.
    VALUE = r"^\w[\w ./:+-]{0,30}$";
    FILE_OR_FOLDER = r"(?i)\b(file|(?<folder>dir|director(y|ies)|folder|repo(sitory)?|workspace))\b";
}

/// The first of the tracers that stand in candidates, which no sample has.
const WORDS: u64 = 3_000_000;

pub(super) struct Place<'a, 'w> {
    pub walk: &'a Walk<'w>,
    pub tool: &'a Operation,
    pub member: &'a Member<'a>,
    pub sent: &'a Value,
    /// The refusal, without the values that it repeats.
    pub said: &'a str,
}

impl Place<'_, '_> {
    /// The most likely first.
    pub(super) fn candidates(&self) -> Vec<Fill> {
        let sources = guess::sources(self.walk, self.tool, self.member, self.sent).into_iter();
        let (like, unlike): (Vec<_>, Vec<_>) = sources.partition(|it| it.0 >= 2);
        let linked = |(_, slot): &(u8, &Slot)| (slot.value.clone(), slot.fill());
        let given = |value: Value| (value.clone(), Fill::Value(value));
        let mut first = safety::examples(self.tool, self.member, self.walk.run.options);
        // The name that it was given may be one that it has to choose itself.
        if self.walk.role(self.tool) == Role::Create
            && self.is_free_text()
            && !tracer::is_in(self.sent)
        {
            first.extend(
                self.walk
                    .recipe(self.tool)
                    .value(&self.member.pointer)
                    .filter(|it| tracer::is_in(it))
                    .cloned(),
            );
        }
        // A refusal that lists what it takes is the best guide.
        let offered = self.offered();
        if self.is_free_text() && offered.len() > 1 {
            first.extend(offered.iter().take(2).map(|it| it.as_str().into()));
        }
        let mut all: Vec<(Value, Fill)> = first.into_iter().map(given).collect();
        let (likes, files) = (like.iter().take(4).map(linked), self.files().into_iter());
        all.extend(in_turns(likes, files.map(Value::from).map(given)));
        all.extend(self.values(offered).into_iter().map(given));
        let forms = self.forms().into_iter().map(Value::from).map(given);
        all.extend(in_turns(forms, unlike.iter().take(6).map(linked)));
        // A value is tried once, whatever its source. Each link to a record of the run's own has values of its own.
        let mut seen = vec![Value::Null, self.sent.clone()];
        all.retain(|(value, fill)| {
            let is_new =
                !seen.contains(value) || (matches!(fill, Fill::Link(_)) && value.is_number());
            seen.push(value.clone());
            is_new && (self.walk.extension.is_some() || !json::plain(value).contains(TMP))
        });
        all.into_iter().map(|(_, fill)| fill).collect()
    }

    fn is_free_text(&self) -> bool {
        self.sent.is_string() && self.member.view.choices().is_empty()
    }

    /// The values that the refusal quotes or lists.
    fn offered(&self) -> Vec<String> {
        let (mut offered, tools) = (
            generate::offered(self.said),
            &self.walk.run.catalog.operations,
        );
        let members = self.walk.members(self.tool);
        offered.retain(|it| VALUE.is_match(it) && members.iter().all(|member| member.name != *it));
        offered.retain(|it| tools.iter().all(|tool| tool.name != *it));
        offered.into_iter().map(as_a_form).collect()
    }

    /// Those that the schema, the descriptions or the refusal give.
    fn values(&self, offered: Vec<String>) -> Vec<Value> {
        let (view, described) = (&self.member.view, self.tool.described_values(self.member));
        let mut values = Vec::from_iter(view.get("default").cloned());
        values.extend_from_slice(view.get("examples").map_or(&[], json::elements));
        match self.sent {
            _ if !view.choices().is_empty() => {
                return view.choices().iter().take(6).cloned().collect();
            }
            Value::Bool(was) => values.push((!was).into()),
            Value::Number(_) => {
                let bounds = self.said.split(|c: char| !c.is_ascii_digit());
                let bounds = bounds.flat_map(str::parse::<u16>).take(2);
                let numbers = [1, 0].into_iter().chain(bounds).chain([10, 100]);
                values.extend(numbers.map(Value::from));
            }
            // The schema names no members, but the refusal or the description may.
            Value::Object(members) if view.properties().is_empty() => {
                for names in [offered, described] {
                    let words = (WORDS..).map(|it| tracer::numbered(it).into());
                    let named = names.into_iter().take(8).zip(words);
                    values.push(named.chain(members.clone()).collect());
                }
            }
            Value::String(_) => {
                let listed = offered
                    .into_iter()
                    .chain(described.into_iter().map(as_a_form));
                values.splice(0..0, listed.take(6).map(Value::from));
            }
            _ => {}
        }
        values
    }

    /// All that is said of the place, with what is closest to it first.
    fn about(&self) -> String {
        let (member, tool) = (self.member, self.tool);
        [
            &member.name,
            member.about(),
            self.said,
            &tool.name,
            tool.description(),
        ]
        .join(" ")
    }

    /// The files and folders that could stand here.
    fn files(&self) -> Vec<String> {
        let name = &self.member.name;
        if !self.is_free_text()
            || !(names::PATH.fit(name) || (NO_FILE.is_match(self.said) && !names::is_id(name)))
        {
            return Vec::new();
        }
        let about = self.about().to_lowercase().replace('_', " ");
        // A file that was there may be the server's own store.
        let mut given = self.walk.given_files.clone();
        given.retain(|_| self.walk.role(self.tool) != Role::Delete);
        let is_mentioned = |it: &String| about.contains(it.rsplit('.').next().unwrap_or(it));
        given.sort_by_key(|it| !is_mentioned(it));
        let fitting = given.iter().filter(|it| is_mentioned(it)).count();
        let sample = format!(
            "sample{}",
            samples::ending(&about).unwrap_or(USUAL_EXTENSION)
        );
        given.insert(fitting.max(1).min(given.len()), sample);
        let absolute = given.iter().take(3).map(|it| format!("{TMP}/{it}"));
        let mut paths = in_turns(absolute, self.walk.given_files.iter().take(2).cloned());
        let is_folder = self.is_folder();
        let mut folders = [TMP, samples::FOLDER].map(str::to_owned);
        // A tool that makes an index of an empty folder leaves the others nothing to work on.
        if self.walk.given_files.is_empty() && !self.walk.reads(self.tool) {
            folders.reverse();
        }
        let at = if is_folder { 0 } else { paths.len() };
        paths.splice(at..at, folders);
        let at = 2 * usize::from(is_folder);
        paths.splice(at..at, self.respellings());
        paths
    }

    /// The first word for either decides, as in "a file in the repository".
    fn is_folder(&self) -> bool {
        let described = Some(self.member.about()).filter(|it| !it.is_empty());
        let described = described.unwrap_or(self.tool.description());
        let about = format!("{} {described}", self.member.name.replace('_', " "));
        let first = FILE_OR_FOLDER.captures(&about);
        first.is_some_and(|it| it.name("folder").is_some())
    }

    /// Unless the file is missing, what is wrong with a new name may be its ending, or that it is absolute.
    fn respellings(&self) -> Vec<String> {
        let own = self
            .walk
            .recipe(self.tool)
            .value(&self.member.pointer)
            .map(json::plain);
        let Some(own) = own.filter(|it| tracer::is_traced(it) && !NO_FILE.is_match(self.said))
        else {
            return Vec::new();
        };
        let (stem, hints) = (own.split('.').next().unwrap_or(&own), self.about());
        let mut endings = generate::extensions_in(&hints);
        endings.retain(|it| !own.ends_with(it) && !self.walk.reads(self.tool));
        let relative = own.strip_prefix("${tmp}/").map(str::to_owned);
        let renamed = endings.into_iter().take(6).map(|it| format!("{stem}{it}"));
        in_turns(renamed, relative.into_iter())
    }

    /// The forms that its text may have to take.
    fn forms(&self) -> Vec<String> {
        if !self.is_free_text() {
            return Vec::new();
        }
        let hints = format!("{} {}", self.said, self.member.about());
        let extension = self.walk.extension.as_deref().unwrap_or(USUAL_EXTENSION);
        let contents =
            samples::text(&self.about()).filter(|_| !names::is_identifier(&self.member.name));
        let forms = generate::forms(&hints, &tracer::numbered(WORDS), extension);
        contents
            .map(str::to_owned)
            .into_iter()
            .chain(forms)
            .collect()
    }
}

/// An example of a file's name shows its ending, but only one record could have that very name.
fn as_a_form(example: String) -> String {
    match Path::new(&example).extension().and_then(|it| it.to_str()) {
        Some(end) if end.starts_with(char::is_alphabetic) => {
            format!("{}.{end}", tracer::numbered(WORDS))
        }
        _ => example,
    }
}

/// Where either may be what is missing.
fn in_turns<T>(one: impl Iterator<Item = T>, mut other: impl Iterator<Item = T>) -> Vec<T> {
    let mut all: Vec<T> = one
        .flat_map(|it| [Some(it), other.next()])
        .flatten()
        .collect();
    all.extend(other);
    all
}
