//! The Skills extension: the entries of `skills/list` and `skills/get`, and the files that they describe.
//!
//! The rule on frontmatter is from the extension's text. The others are what both the Python SDK 2.4.1 and
//! FastMCP 4.2 enforce. Where they differ, the looser one counts.

use std::collections::HashSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::frontmatter;
use super::place::Place;
use super::recent::Recent;
use super::shape::Shape::{All, Checked, Format, List, Object, Such, Text};
use super::shape::{Judge, Shape, misfit, required};
use super::shapes::content::RESOURCE;
use super::shapes::results::{is_count, next_cursor};
use crate::json::{Packed, brief, elements};
use crate::rules::{Notes, Request, Rule};

const MAIN_FILE: &str = "/SKILL.md";
const MOST_FILES: usize = 512;
const MOST_BYTES: f64 = 16.0 * 1024.0 * 1024.0;

rules! {
    ENTRY = Rule::specified(
        "skills/entry-shape",
        "A skill's entry has its URI, its frontmatter and its files",
        "Clients drop such a skill. `uri` is `.../NAME/SKILL.md`, `frontmatter` has that `name` and a `description`, and `resources` is \"dynamic\" or lists each file of that folder once, `SKILL.md` too, with its `size` and `digest`.",
    );
    FILES_MATCH = Rule::specified(
        "skills/file-matches-entry",
        "A skill's file has the size and the digest that its entry gives",
        "Clients refuse such a file. Compute both from the very bytes that `resources/read` sends: count bytes and not characters, and convert no line endings in between.",
    );
    FRONTMATTER_MATCHES = Rule::specified(
        "skills/frontmatter-matches-file",
        "A skill's `frontmatter` is the YAML at the top of its `SKILL.md`",
        "Clients refuse such a skill. Read that YAML with a YAML parser, and list all of it unchanged as `frontmatter`.",
    );
    LIMITS = Rule::specified(
        "skills/within-limits",
        "A skill has at most 512 files and 16 MiB",
        "Hosts need not load a larger one. Split it, or serve bulky data as ordinary resources.",
    );
    DIRECTORY = Rule::specified(
        "skills/directory-children",
        "Reading a directory gives each of its direct children once",
        "Answer with a `resources` array of what is directly inside it. A subdirectory is one entry, with no trailing slash.",
    );
}

static FRONTMATTER: Shape = Object(&[
    required(
        "name",
        Format(
            "1 to 64 lower-case letters, digits and single hyphens",
            is_name,
        ),
    ),
    required(
        "description",
        Format("a text of 1 to 1024 characters", |text| {
            (1..=1024).contains(&text.chars().count())
        }),
    ),
]);

static FILES: Shape = List(&Object(&[
    required("uri", Text),
    required("size", Such("an integer of zero or more", is_count)),
    required(
        "digest",
        Format("`sha256:` and 64 lower-case hex digits", is_digest),
    ),
]));

static SKILL: Shape = Object(&[
    required(
        "uri",
        Format("an absolute URI that ends in `/SKILL.md`", |uri| {
            uri.contains(':') && uri.ends_with(MAIN_FILE)
        }),
    ),
    required("frontmatter", FRONTMATTER),
    required(
        "resources",
        All(&[
            Such("an array or \"dynamic\"", |files| {
                files.is_array() || files == "dynamic"
            }),
            Checked(|judge, files, at, rule| {
                if files.is_array() {
                    judge.shape(&FILES, files, at, rule);
                }
            }),
        ]),
    ),
]);

static LIST_RESULT: Shape = All(&[
    Object(&[required("skills", List(&Checked(entry)))]),
    Checked(next_cursor),
]);

static GET_RESULT: Shape = Object(&[required("skill", Checked(entry))]);

static DIRECTORY_RESULT: Shape = All(&[
    Object(&[required("resources", List(&RESOURCE))]),
    Checked(next_cursor),
]);

/// What an entry promises of a file.
struct Promise {
    size: f64,
    digest: String,
    /// For the skill's own `SKILL.md`.
    frontmatter: Option<Packed>,
}

/// The files that the entries on this connection have described, by URI.
#[derive(Default)]
pub(super) struct Skills(Recent<Promise>);

impl Skills {
    /// Judges the result of one of the extension's methods, and passes over any other.
    pub(super) fn answered(
        &mut self,
        request: &Request,
        result: &Value,
        at: &Place<'_>,
        notes: &mut Notes,
    ) {
        let (judge, asked) = (&mut Judge::new(notes, &Value::Null), &request.params["uri"]);
        match request.method.as_str() {
            "skills/list" => {
                judge.shape(&LIST_RESULT, result, at, &ENTRY);
                each_once(judge, &result["skills"], &at.member("skills"), &ENTRY);
                for skill in elements(&result["skills"]) {
                    self.remember(skill);
                }
            }
            "skills/get" => {
                let skill = &result["skill"];
                if judge.shape(&GET_RESULT, result, at, &ENTRY) {
                    judge.check(&ENTRY, skill["uri"] == *asked, || {
                        misfit(
                            &at.member("skill").member("uri"),
                            skill.get("uri"),
                            &brief(asked),
                        )
                    });
                }
                self.remember(skill);
            }
            "resources/directory/read" => directory(judge, asked, result, at),
            _ => {}
        }
    }

    fn remember(&mut self, skill: &Value) {
        for file in elements(&skill["resources"]) {
            let digest = file["digest"].as_str().filter(|digest| is_digest(digest));
            if let (Some(size), Some(digest)) = (file["size"].as_f64(), digest) {
                let is_main = file["uri"] == skill["uri"];
                let promise = Promise {
                    size,
                    digest: digest.to_owned(),
                    frontmatter: is_main.then(|| Packed::new(&skill["frontmatter"])),
                };
                self.0.insert(&file["uri"], promise);
            }
        }
    }

    /// Holds the `contents` of a read against the entry that has listed `uri`.
    pub(super) fn read(
        &mut self,
        uri: &Value,
        contents: &Value,
        at: &Place<'_>,
        notes: &mut Notes,
    ) {
        let (Some(promise), Some(items)) = (self.0.get_mut(uri), contents.as_array()) else {
            return;
        };
        let at = at.owned_by(uri.as_str().unwrap_or_default());
        let own: Vec<_> = items.iter().filter(|item| item["uri"] == *uri).collect();
        let [item] = own[..] else {
            let fault = format!(
                "is read as {} contents with that URI, not as one",
                own.len()
            );
            return notes.broke(&FILES_MATCH, at.field_violation(fault));
        };
        // Contents without bytes are blamed on the result's shape.
        let Some(bytes) = bytes_of(item) else { return };
        if let Some(fault) = promise.broken_by(&bytes) {
            return notes.broke(&FILES_MATCH, at.field_violation(fault));
        }
        notes.held(&FILES_MATCH);
        let Some(Value::Object(listed)) = promise.frontmatter.as_ref().map(Packed::unpack) else {
            return;
        };
        match frontmatter::compare(&String::from_utf8_lossy(&bytes), &listed) {
            Some(Ok(())) => notes.held(&FRONTMATTER_MATCHES),
            Some(Err(fault)) => notes.broke(&FRONTMATTER_MATCHES, at.field_violation(fault)),
            None => {}
        }
    }
}

impl Promise {
    fn broken_by(&self, bytes: &[u8]) -> Option<String> {
        let (size, listed) = (bytes.len(), self.size);
        if size as f64 != listed {
            return Some(format!("has {size} bytes, but its entry says {listed}"));
        }
        let digest = hmac_sha256::Hash::hash(bytes);
        let hex: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        let (digest, listed) = (format!("sha256:{hex}"), &self.digest);
        (digest != *listed).then(|| format!("has the digest {digest}, but its entry says {listed}"))
    }
}

fn bytes_of(item: &Value) -> Option<Vec<u8>> {
    match item["text"].as_str() {
        Some(text) => Some(text.as_bytes().to_vec()),
        None => BASE64_STANDARD.decode(item["blob"].as_str()?).ok(),
    }
}

fn entry(judge: &mut Judge<'_>, skill: &Value, at: &Place<'_>, rule: &'static Rule) {
    let Some(uri) = skill["uri"].as_str() else {
        judge.shape(&SKILL, skill, at, rule);
        return;
    };
    let at = at.owned_by(uri);
    if !judge.shape(&SKILL, skill, &at, rule) {
        return;
    }
    let root = uri.strip_suffix(MAIN_FILE).unwrap_or_default();
    let (name, folder) = (
        &skill["frontmatter"]["name"],
        root.rsplit('/').next().unwrap_or_default(),
    );
    // The folder may be the URI's host, whose case does not count.
    let is_named = name
        .as_str()
        .is_some_and(|name| decoded(folder).eq_ignore_ascii_case(name));
    judge.check(rule, is_named, || {
        let expected = format!("{}, as its folder is named", brief(&folder.into()));
        misfit(
            &at.member("frontmatter").member("name"),
            Some(name),
            &expected,
        )
    });

    let (Some(files), at) = (skill["resources"].as_array(), at.member("resources")) else {
        return;
    };
    judge.check(rule, files.iter().any(|file| file["uri"] == uri), || {
        at.field_violation("does not list its own `SKILL.md`")
    });
    each_once(judge, &skill["resources"], &at, rule);
    for (index, file) in files.iter().enumerate() {
        judge.check(rule, depth_below(root, &file["uri"]).is_some(), || {
            misfit(
                &at.index(index).member("uri"),
                file.get("uri"),
                "a file in the skill's folder",
            )
        });
    }
    let bytes: f64 = files.iter().filter_map(|file| file["size"].as_f64()).sum();
    judge.check(
        &LIMITS,
        files.len() <= MOST_FILES && bytes <= MOST_BYTES,
        || {
            let count = crate::text::count(files.len(), "file");
            at.field_violation(format!("lists {count} with {bytes} bytes in all"))
        },
    );
}

fn directory(judge: &mut Judge<'_>, asked: &Value, result: &Value, at: &Place<'_>) {
    let parent = asked.as_str().unwrap_or_default();
    let at = at.owned_by(parent);
    if !judge.shape(&DIRECTORY_RESULT, result, &at, &DIRECTORY) {
        return;
    }
    let (children, at) = (&result["resources"], at.member("resources"));
    each_once(judge, children, &at, &DIRECTORY);
    for (index, child) in elements(children).iter().enumerate() {
        judge.check(
            &DIRECTORY,
            depth_below(parent, &child["uri"]) == Some(1),
            || {
                misfit(
                    &at.index(index).member("uri"),
                    child.get("uri"),
                    "a direct child",
                )
            },
        );
    }
}

fn each_once(judge: &mut Judge<'_>, items: &Value, at: &Place<'_>, rule: &'static Rule) {
    let mut seen = HashSet::new();
    let mut uris = elements(items)
        .iter()
        .filter_map(|item| item["uri"].as_str());
    if let Some(uri) = uris.find(|uri| !seen.insert(*uri)) {
        judge.broke(rule, || {
            at.field_violation(format!("lists {} twice", brief(&uri.into())))
        });
    }
}

/// How many segments `uri` is below `folder`, if it is inside it.
fn depth_below(folder: &str, uri: &Value) -> Option<usize> {
    let (folder, uri) = (decoded(folder), decoded(uri.as_str()?));
    let path = uri.strip_prefix(&folder)?.strip_prefix('/')?;
    let is_plain = path
        .split('/')
        .all(|segment| !["", ".", ".."].contains(&segment));
    is_plain.then(|| path.split('/').count())
}

/// Servers differ in what they escape.
fn decoded(uri: &str) -> String {
    percent_decode_str(uri).decode_utf8_lossy().into_owned()
}

fn is_name(name: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty()
            && word
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
    };
    name.len() <= 64 && name.split('-').all(is_word)
}

fn is_digest(digest: &str) -> bool {
    digest.strip_prefix("sha256:").is_some_and(|hex| {
        hex.len() == 64
            && hex
                .bytes()
                .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    })
}
