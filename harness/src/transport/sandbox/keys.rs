//! Finding the names of the keys that a server needs, and making values up.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::options::env_file;
use crate::text::regex;
use crate::transport::{Target, package};
use crate::{secrets, text};

/// More than this many are not one server's keys.
const MOST_KEYS: usize = 24;

const ANY_VALUE: &str = "example";

const LARGEST_DOCUMENT: u64 = 1 << 20;

static NAME: LazyLock<Regex> = LazyLock::new(|| regex(r"[A-Za-z][A-Za-z0-9_]*"));
/// The variables of a host's configuration, as a README shows them.
static ENV_BLOCK: LazyLock<Regex> =
    LazyLock::new(|| regex(r#""env" *: *\{((?:"[^"]*"|[^"}])*)\}"#));
static MEMBER: LazyLock<Regex> =
    LazyLock::new(|| regex(r#""([A-Z][A-Z0-9_]*)" *: *(?:"(https://[a-zA-Z0-9./_-]+)")?"#));

/// Variables and their made-up values.
#[derive(Default)]
pub(super) struct Keys(BTreeMap<String, String>);

impl Keys {
    /// Those that the server's README and `.env` files name. Some servers start without their keys,
    /// and then offer no tools, or fail every call.
    pub(super) fn documented(program: &Path, working: &Path, target: &Target) -> Self {
        let mut keys = Self::default();
        let [real, sample] = [".env", ".env.example"].map(|file| variables_in(&working.join(file)));
        // The server may read the file all the same, and its keys must reach no report or recording.
        for (name, value) in &real {
            secrets::note(name, value);
        }
        // At a URL, a documented token may be one that the server asks of its clients.
        if target.url.is_some() {
            return keys;
        }
        for (name, _) in real.iter().chain(&sample) {
            if secrets::is_variable_name(name) && secrets::looks_secret(name) {
                keys.add(name, made_up(name), target);
            }
        }
        let arguments = target.command.iter().skip(1).map(|word| working.join(word));
        let files = arguments
            .chain([program.to_owned()])
            .filter(|path| path.is_file());
        let readmes = files
            .filter_map(|file| readme_of(&file))
            .chain([working.join("README.md")]);
        let mut blocks = readmes.map(|readme| first_block_with_a_key(&read(&readme)));
        let block = blocks.find(|block| !block.is_empty()).unwrap_or_default();
        // Whoever passes one of them has chosen how the server logs in.
        if !block.iter().any(|(name, _)| is_passed(name, target)) {
            for (name, url) in block {
                // A server may tell its kind of API by the host. A recording would really call that host.
                let url = url.filter(|_| target.upstream.record.is_none());
                keys.add(&name, url.or_else(|| made_up(&name)), target);
            }
        }
        keys
    }

    /// Adds the variables that `complaint` names, and says whether any is new.
    pub(super) fn learn(&mut self, complaint: &str, target: &Target) -> bool {
        let known = self.0.len();
        for line in complaint.lines() {
            let says_variable =
                line.to_lowercase().contains("environment var") || line.contains("KeyError");
            for word in NAME.find_iter(line).map(|word| word.as_str()) {
                let name = word.to_ascii_uppercase();
                let is_compound = word.contains('_');
                if secrets::is_variable_name(word)
                    && (is_compound || (says_variable && secrets::looks_secret(word)))
                {
                    let any = || says_variable.then(|| ANY_VALUE.to_owned());
                    self.add(word, made_up(word).or_else(any), target);
                } else if is_compound && word == line.trim() {
                    // Pydantic's settings put each missing field on a line, in lower case.
                    self.add(&name, made_up(&name), target);
                }
            }
        }
        self.0.len() > known
    }

    /// The same for names that tell nothing of their values, such as `TEA_REGION`. It is for a server
    /// that does not start, once nothing else explains that.
    pub(super) fn guess(&mut self, complaint: &str, target: &Target) -> bool {
        let known = self.0.len();
        for word in NAME.find_iter(complaint).map(|word| word.as_str()) {
            // Node's codes, such as `ERR_MODULE_NOT_FOUND`, are spelled as variables are.
            let is_code = word.starts_with("ERR_") || word.ends_with("_NOT_FOUND");
            let is_field = complaint.lines().any(|line| line == word);
            if word.contains('_') && (secrets::is_variable_name(word) || is_field) && !is_code {
                let name = word.to_ascii_uppercase();
                let value = made_up(&name).unwrap_or_else(|| ANY_VALUE.to_owned());
                self.add(&name, Some(value), target);
            }
        }
        self.0.len() > known
    }

    pub(super) fn values(&self) -> Vec<(String, String)> {
        self.0.clone().into_iter().collect()
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    fn add(&mut self, name: &str, value: Option<String>, target: &Target) {
        let is_inherited = || {
            target.image.is_none()
                && std::env::var_os(name).is_some()
                && !target.withheld.iter().any(|withheld| withheld == name)
                && !secrets::in_environment().contains_key(name)
        };
        if let Some(value) = value
            && self.0.len() < MOST_KEYS
            && !is_passed(name, target)
            && !is_inherited()
        {
            // So that a result which gives it away is seen to leak a key.
            secrets::note(name, &value);
            self.0.insert(name.to_owned(), value);
        }
    }
}

/// For a user who is to provide real keys: the names in the README and the `.env` files of `folder`, apart from
/// the `passed` ones.
#[cfg(feature = "cli")]
pub(crate) fn documented_keys(folder: &Path, passed: &[(String, String)]) -> Vec<String> {
    Keys::documented(Path::new(""), folder, &Target::with_env(passed)).names()
}

/// The same for those that a server which did not start has asked for.
#[cfg(feature = "cli")]
pub(crate) fn keys_in_complaint(complaint: &str, passed: &[(String, String)]) -> Vec<String> {
    let mut keys = Keys::default();
    keys.learn(complaint, &Target::with_env(passed));
    keys.names()
}

fn is_passed(name: &str, target: &Target) -> bool {
    target.env.iter().any(|(passed, _)| passed == name)
}

/// A value of the kind that the name asks for, the same in every run. `None` if it tells no kind.
pub(crate) fn made_up(name: &str) -> Option<String> {
    let host = format!(
        "{}.example.com",
        name.split('_').next()?.to_ascii_lowercase()
    );
    Some(match name.rsplit('_').next()? {
        "URL" | "URI" | "ENDPOINT" => format!("https://{host}"),
        "HOST" | "DOMAIN" => host,
        "EMAIL" | "USER" | "USERNAME" => "user@example.com".to_owned(),
        "ID" => "12345678".to_owned(),
        _ if secrets::looks_secret(name) => {
            format!("MadeUpKey0123456{:016x}", text::stable_hash(name.bytes()))
        }
        _ => return None,
    })
}

/// Its variables, each with its value if that is a plain URL.
fn first_block_with_a_key(readme: &str) -> Vec<(String, Option<String>)> {
    if !readme.contains("\"env\"") {
        return Vec::new();
    }
    for block in ENV_BLOCK.captures_iter(readme) {
        let variables: Vec<_> = MEMBER
            .captures_iter(&block[1])
            .map(|it| (it[1].to_owned(), it.get(2).map(|url| url.as_str().into())))
            .collect();
        if variables
            .iter()
            .any(|(name, _)| secrets::looks_secret(name))
        {
            return variables;
        }
    }
    Vec::new()
}

/// The README of the Node or Python package that a script belongs to.
fn readme_of(script: &Path) -> Option<PathBuf> {
    installed_by_pip(script).or_else(|| {
        let script = script.canonicalize().ok()?;
        let is_package = |folder: &&Path| {
            ["package.json", "pyproject.toml"]
                .iter()
                .any(|name| folder.join(name).is_file())
        };
        Some(
            script
                .ancestors()
                .skip(1)
                .take(3)
                .find(is_package)?
                .join("README.md"),
        )
    })
}

/// A wheel keeps its README in its metadata, beside the list of its scripts.
fn installed_by_pip(script: &Path) -> Option<PathBuf> {
    let (name, environment) = (script.file_name()?.to_str()?, script.parent()?.parent()?);
    if name.starts_with("python") || !environment.join("pyvenv.cfg").is_file() {
        return None;
    }
    let has_script = |package: &PathBuf| {
        let scripts = read(&package.join("entry_points.txt"));
        scripts
            .lines()
            .any(|line| line.split('=').next().map(str::trim) == Some(name))
    };
    let mut packages = package::distributions(environment).into_iter();
    Some(packages.find(has_script)?.join("METADATA"))
}

/// Password managers make `.env` a pipe, which must not be opened.
fn is_document(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.is_file() && file.len() <= LARGEST_DOCUMENT)
}

fn variables_in(path: &Path) -> Vec<(String, String)> {
    if !is_document(path) {
        return Vec::new();
    }
    env_file::read(path, &mut Vec::new()).unwrap_or_default()
}

fn read(path: &Path) -> String {
    if !is_document(path) {
        return String::new();
    }
    text::from_bytes(&fs::read(path).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(keys: &Keys) -> String {
        keys.names().join(" ")
    }

    #[test]
    fn a_complaint_names_the_missing_variables() {
        let target = Target {
            env: vec![("TEA_SECRET".into(), "given".into())],
            ..Target::default()
        };
        for (complaint, expected) in [
            (
                "Please set TEA_BOT_TOKEN, TEA_SECRET and TEA_TEAM_ID",
                "TEA_BOT_TOKEN TEA_TEAM_ID",
            ),
            ("KeyError: 'TEA_FLAVOUR'", "TEA_FLAVOUR"),
            (
                "1 validation error for Settings\ntea_api_key\n  Field required",
                "TEA_API_KEY",
            ),
            (
                "code: 'ERR_MODULE_NOT_FOUND'\n  api_key = load()\nERROR: bad TOKEN",
                "",
            ),
        ] {
            let mut keys = Keys::default();
            assert_eq!(keys.learn(complaint, &target), !expected.is_empty());
            assert_eq!(names(&keys), expected);
            assert!(!keys.learn(complaint, &target));
        }
    }

    #[test]
    fn any_variable_of_a_complaint_can_be_guessed_at() {
        let (mut keys, target) = (Keys::default(), Target::default());
        let complaint = "TEA_ORG is required\ntea_region\n  load_it()\ncode: 'ERR_INVALID_URL'";
        assert!(keys.guess(complaint, &target) && !keys.guess(complaint, &target));
        assert_eq!(names(&keys), "TEA_ORG TEA_REGION");
    }

    #[test]
    fn a_readme_names_them_unless_the_user_has_passed_one() {
        let folder = tempfile::tempdir().unwrap();
        let readme = r#"{"env": {"TEA_LOG": "x"}} or {"env": {
            "TEA_TOKEN": "${input:token}", "TEA_URL": "https://…", "TEA_STORE": "/path/to/it",
            "TEA_SHOP": "https://your-shop.tea.test/v2"}}"#;
        fs::write(folder.path().join("README.md"), readme).unwrap();
        fs::write(
            folder.path().join(".env"),
            "\u{feff}export MILK_KEY = 'from-the-dairy'\r\nTEA_MODE=a\r\n",
        )
        .unwrap();
        let mut target = Target::default();
        let keys = Keys::documented("server".as_ref(), folder.path(), &target);
        assert_eq!(names(&keys), "MILK_KEY TEA_SHOP TEA_TOKEN TEA_URL");
        assert_eq!(keys.0["TEA_SHOP"], "https://your-shop.tea.test/v2");
        assert_eq!(secrets::mask("/v1/from-the-dairy/milk"), "/v1/***/milk");
        assert_eq!(keys.0["TEA_URL"], "https://tea.example.com");
        target.env.push(("TEA_TOKEN".into(), "given".into()));
        assert_eq!(
            names(&Keys::documented("server".as_ref(), folder.path(), &target)),
            "MILK_KEY"
        );
    }
}
