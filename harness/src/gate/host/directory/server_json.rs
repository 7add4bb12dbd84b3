//! `server.json`. Each check gives what is wrong, to follow the file's name.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::gate::package::is_same_version;
use crate::json::{Node, brief, elements};
use crate::text::{self, regex};
use crate::transport::{Ecosystem, Manifest, Target};

#[derive(Clone, Debug)]
pub(crate) struct ServerJson {
    pub json: Value,
    /// Why a strict parser refuses the file.
    syntax_error: Option<String>,
    /// The package that was installed, or else the project beside the file.
    pub package: Option<Manifest>,
    /// Whether `package` was installed, so that its version is held against the server's already.
    pub is_installed: bool,
    /// Whether the package's name alone would start another command than the one under test, or none.
    pub has_other_command: bool,
    /// Or else what goes unchecked for want of one.
    pub trial: Result<DeclaredLaunch, &'static str>,
}

/// A launch with only what the file declares.
#[derive(Clone, Debug)]
pub(crate) struct DeclaredLaunch {
    pub target: Target,
    /// The run's own launch, which shows whether the server can start at all where this is tried.
    pub control: Target,
    /// Whether the run's own launches are just the same.
    pub is_like_the_run: bool,
    /// The variables that the run has, and that this goes without.
    pub left_out: Vec<(String, String)>,
    /// The variables that are declared, but need no value.
    pub optional: Vec<String>,
    /// The variables and arguments that have made-up values.
    pub made_up: Vec<String>,
}

/// A [`DeclaredLaunch`] in which the server did not start.
#[derive(Debug)]
pub(crate) struct StartFailure {
    pub fault: String,
    /// Whether the file is to blame for sure.
    pub is_certain: bool,
    pub stderr: Vec<String>,
}

impl ServerJson {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Err(Error::new(
                format!(
                    "`--directory registry` checks {}, which is not there",
                    path.display()
                ),
                "name it with `--server-json FILE`, or write one with `mcp-publisher init`",
            ));
        }
        let root = Node::read(path)?;
        root.members()?;
        let strict = serde_json::from_str::<Value>(root.file_text());
        Ok(Self {
            json: root.to_value(),
            syntax_error: strict.err().map(|error| error.to_string()),
            package: None,
            is_installed: false,
            has_other_command: false,
            trial: Err(
                "whether what it declares starts the server, which takes a stdio package and a local launch outside the sandbox",
            ),
        })
    }

    fn packages(&self) -> impl Iterator<Item = (String, &Value)> {
        let packages = elements(&self.json["packages"]).iter().enumerate();
        packages.map(|(index, entry)| (format!("packages[{index}]"), entry))
    }

    /// The entries that could be of a package from there.
    pub(crate) fn entries_in(&self, ecosystem: Ecosystem) -> impl Iterator<Item = &Value> {
        let packages = elements(&self.json["packages"]).iter();
        packages.filter(move |entry| entry["registryType"] == registry_type(ecosystem))
    }

    /// The entries of the package under test, or all of them if that is not known.
    pub(crate) fn own_entries(&self) -> Vec<&Value> {
        let Some(package) = &self.package else {
            return elements(&self.json["packages"]).iter().collect();
        };
        let normalize = |name: &str| package.ecosystem.normalize(name);
        let is_own = |entry: &&Value| {
            entry["identifier"].as_str().map(normalize) == Some(normalize(&package.name))
        };
        self.entries_in(package.ecosystem).filter(is_own).collect()
    }

    pub(super) fn not_checked(&self) -> Vec<&'static str> {
        let package = match &self.package {
            None => Some(
                "the package's name, version and claim to the server's name, which `--package` checks",
            ),
            Some(_) if !self.is_installed => {
                Some("the built package and its arguments, which `--package` checks")
            }
            Some(_) => None,
        };
        package
            .into_iter()
            .chain(self.trial.as_ref().err().copied())
            .collect()
    }

    /// Against the package's version if that is known, and else against the one that the server gives.
    pub(super) fn other_version(&self, given: Option<&str>) -> Option<String> {
        let listed = self.json["version"].as_str()?;
        let (who, version) = match self.package.as_ref().filter(|it| !it.version.is_empty()) {
            // An entry that is behind as well is one fault with this.
            Some(_) if !package_version(self).is_empty() => return None,
            Some(package) => ("the package is", &*package.version),
            None => ("the server gives", given.filter(|it| !it.is_empty())?),
        };
        (!is_same_version(listed, version)).then(|| {
            format!(
                "has the version {}, but {who} {}",
                quote(listed),
                quote(version)
            )
        })
    }
}

fn registry_type(ecosystem: Ecosystem) -> &'static str {
    match ecosystem {
        Ecosystem::Npm => "npm",
        Ecosystem::Python => "pypi",
    }
}

fn quote(text: &str) -> String {
    brief(&text.into())
}

/// Those of the members, each with dots in its path, that are no text or are empty.
fn missing<'a>(object: &Value, members: &[&'a str]) -> Vec<&'a str> {
    let is_missing = |path: &&str| {
        let value = path.split('.').fold(object, |value, name| &value[name]);
        value.as_str().is_none_or(str::is_empty)
    };
    members.iter().copied().filter(is_missing).collect()
}

pub(super) fn syntax(file: &ServerJson) -> Vec<String> {
    file.syntax_error
        .iter()
        .map(|error| format!("is not plain JSON ({error})"))
        .collect()
}

pub(super) fn required(file: &ServerJson) -> Vec<String> {
    let lacks = |members: Vec<&str>, place: &str| {
        (!members.is_empty()).then(|| format!("has no {}{place}", text::some_of(&members, 5)))
    };
    let own = missing(&file.json, &["$schema", "name", "description", "version"]);
    let entries = file.packages().filter_map(|(place, entry)| {
        let mut members = vec!["registryType", "identifier", "transport.type"];
        match entry["registryType"].as_str() {
            Some("npm" | "pypi" | "nuget") => members.push("version"),
            Some("mcpb") => members.push("fileSha256"),
            _ => {}
        }
        lacks(missing(entry, &members), &format!(" in `{place}`"))
    });
    lacks(own, "").into_iter().chain(entries).collect()
}

/// The registry decodes the file into fixed types, so `"true"` is no boolean and `8080` no string.
pub(super) fn values(file: &ServerJson) -> Vec<String> {
    let mut faults = Vec::new();
    let mut check = |place: &str, object: &Value, members: &[&str], fits: fn(&Value) -> bool| {
        for member in members {
            let value = member.split('.').fold(object, |value, name| &value[name]);
            if !value.is_null() && !fits(value) {
                faults.push(format!("has {} as `{place}{member}`", brief(value)));
            }
        }
    };
    let lists = [
        "environmentVariables",
        "packageArguments",
        "runtimeArguments",
    ];
    check("", &file.json, &["packages", "remotes"], Value::is_array);
    check("", &file.json, &["repository"], Value::is_object);
    for (place, entry) in file.packages() {
        let place = format!("{place}.");
        check(&place, entry, &lists, Value::is_array);
        check(&place, entry, &["transport.type"], |it| {
            matches!(it.as_str(), Some("stdio" | "streamable-http" | "sse"))
        });
        for list in lists {
            for (index, input) in elements(&entry[list]).iter().enumerate() {
                let place = format!("{place}{list}[{index}].");
                check(
                    &place,
                    input,
                    &["name", "value", "default"],
                    Value::is_string,
                );
                check(
                    &place,
                    input,
                    &["isRequired", "isSecret", "isRepeated"],
                    Value::is_boolean,
                );
            }
        }
    }
    faults.truncate(5);
    faults
}

/// A misspelling here would otherwise pass, and switch off the checks of the package.
pub(super) fn nothing_to_install(file: &ServerJson) -> Vec<String> {
    const KNOWN: [&str; 6] = ["npm", "pypi", "nuget", "oci", "mcpb", "cargo"];
    if ["packages", "remotes"]
        .iter()
        .all(|it| elements(&file.json[it]).is_empty())
    {
        return vec!["has no `packages` and no `remotes`".to_owned()];
    }
    let unknown = |(place, entry): (String, &Value)| {
        let kind = entry["registryType"]
            .as_str()
            .filter(|it| !KNOWN.contains(it))?;
        Some(format!("has {} as `{place}.registryType`", quote(kind)))
    };
    file.packages().filter_map(unknown).collect()
}

pub(super) fn name(file: &ServerJson) -> Vec<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| regex("^[a-zA-Z0-9.-]+/[a-zA-Z0-9._-]+$"));
    let name = file.json["name"]
        .as_str()
        .filter(|it| !it.is_empty() && !NAME.is_match(it));
    name.map(|name| format!("has the name {}", quote(name)))
        .into_iter()
        .collect()
}

pub(super) fn lengths(file: &ServerJson) -> Vec<String> {
    let too_long = |(member, most): (&str, usize)| {
        let length = file.json[member].as_str()?.chars().count();
        (length > most).then(|| format!("has a `{member}` of {length} characters"))
    };
    let bounds = [
        ("name", 200),
        ("title", 100),
        ("description", 100),
        ("version", 255),
    ];
    bounds.into_iter().filter_map(too_long).collect()
}

pub(super) fn sizes(file: &ServerJson) -> Vec<String> {
    let own = &file.json["_meta"]["io.modelcontextprotocol.registry/publisher-provided"];
    let too_large = |(what, value, most): (&str, &Value, usize)| {
        let size = value.to_string().len();
        (size > most).then(|| format!("has {size} bytes {what}"))
    };
    let bounds = [
        ("in all", &file.json, 128 << 10),
        ("of the publisher's `_meta`", own, 4096),
    ];
    bounds.into_iter().filter_map(too_large).collect()
}

pub(super) fn ranges(file: &ServerJson) -> Vec<String> {
    static RANGE: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"^latest$|^ *[\^~<>=]+ *v?[0-9]|[0-9] - v?[0-9]|\|\||^v?[0-9]+(\.[0-9]+)?(\.[xX*])+$",
        )
    });
    let entries = file
        .packages()
        .map(|(place, entry)| (format!("{place}."), entry));
    let range = |(place, object): (String, &Value)| {
        let version = object["version"].as_str().filter(|it| RANGE.is_match(it))?;
        Some(format!("has {} as `{place}version`", quote(version)))
    };
    [(String::new(), &file.json)]
        .into_iter()
        .chain(entries)
        .filter_map(range)
        .collect()
}

pub(super) fn arguments(file: &ServerJson) -> Vec<String> {
    let fault = |argument: &Value| match (argument["type"].as_str(), argument["name"].as_str()) {
        (Some("named"), None | Some("")) => Some("a named argument with no `name`".to_owned()),
        (Some("named"), Some(name)) => name
            .contains([' ', '<', '>', '$'])
            .then(|| format!("an argument with the name {}", quote(name))),
        (Some("positional"), _) => (argument["value"].is_null() && argument["valueHint"].is_null())
            .then(|| "a positional argument with no `value` or `valueHint`".to_owned()),
        _ => Some("an argument that is neither `named` nor `positional`".to_owned()),
    };
    let mut faults = Vec::new();
    for (place, entry) in file.packages() {
        for list in ["runtimeArguments", "packageArguments"] {
            let first = elements(&entry[list]).iter().find_map(fault);
            faults.extend(first.map(|fault| format!("has {fault} in `{place}.{list}`")));
        }
    }
    faults
}

pub(super) fn package_name(file: &ServerJson) -> Vec<String> {
    let Some(package) = &file.package else {
        return Vec::new();
    };
    if !file.own_entries().is_empty() {
        return Vec::new();
    }
    let entries = file.entries_in(package.ecosystem);
    let names: Vec<_> = entries
        .filter_map(|entry| entry["identifier"].as_str())
        .collect();
    let kind = registry_type(package.ecosystem);
    let listed = if names.is_empty() {
        format!("no {kind} package")
    } else {
        format!("the {kind} package {}", text::some_of(&names, 3))
    };
    vec![format!(
        "lists {listed}, but this one is `{}`",
        package.name
    )]
}

pub(super) fn package_version(file: &ServerJson) -> Vec<String> {
    let other = file.package.as_ref().and_then(|package| {
        let is_own = |listed: &str| match package.ecosystem {
            Ecosystem::Npm => listed.trim_start_matches('v') == package.version,
            Ecosystem::Python => is_same_version(listed, &package.version),
        };
        let mut listed = file
            .own_entries()
            .into_iter()
            .filter_map(|entry| entry["version"].as_str());
        let listed = listed.find(|it| !package.version.is_empty() && !is_own(it))?;
        let (name, listed, own) = (&package.name, quote(listed), quote(&package.version));
        Some(format!(
            "lists `{name}` at {listed}, but the package is {own}"
        ))
    });
    other.into_iter().collect()
}

pub(super) fn command(file: &ServerJson) -> Vec<String> {
    let is_bare = |entry: &&Value| elements(&entry["runtimeArguments"]).is_empty();
    if file.has_other_command
        && let Some(entry) = file.own_entries().into_iter().find(is_bare)
    {
        let name = brief(&entry["identifier"]);
        return vec![format!("lists {name}, whose command has another name")];
    }
    Vec::new()
}

pub(super) fn ownership(file: &ServerJson) -> Vec<String> {
    let unclaimed = file.package.as_ref().and_then(|package| {
        let (name, claims) = (file.json["name"].as_str()?, package.claims.as_ref()?);
        let place = match package.ecosystem {
            Ecosystem::Npm => "`mcpName` in its package.json",
            Ecosystem::Python => "`mcp-name:` in its README",
        };
        let has = if claims.is_empty() {
            format!("no {place}")
        } else {
            format!("{} as {place}", text::some_of(claims, 3))
        };
        (!claims.iter().any(|it| it == name))
            .then(|| format!("names the server `{name}`, but the package has {has}"))
    });
    unclaimed.into_iter().collect()
}
