//! The launches of the registry's `server.json`.

use serde_json::Value;

use super::arguments::is_about_stdio;
use super::documents::Documented;
use super::folder::Folder;
use super::program::words;
use crate::json::elements;
use crate::secrets;

pub(super) const FILE: &str = "server.json";

/// Stands for a value that the file leaves to the user.
const BLANK: &str = "<value>";

/// A package of the file, which speaks stdio.
pub(super) struct Published {
    /// How it is run from its registry. Empty for a registry that has no such command.
    pub runner: Vec<String>,
    /// Its name, its arguments and the variables that it requires.
    pub launch: Documented,
}

impl Published {
    pub(super) fn is_image(&self) -> bool {
        self.runner.first().is_some_and(|runner| runner == "docker")
    }
}

pub(super) struct Releases {
    pub packages: Vec<Published>,
    pub url: Option<String>,
}

pub(super) fn read(folder: &Folder) -> Releases {
    let server = folder.manifest(FILE);
    let packages = elements(&server["packages"]).iter().filter(|package| {
        package["transport"]["type"]
            .as_str()
            .is_none_or(|kind| kind == "stdio")
    });
    let mut remotes = elements(&server["remotes"]).iter();
    Releases {
        packages: packages
            .filter_map(|package| published(package, folder))
            .collect(),
        url: remotes.find_map(|remote| Some(remote["url"].as_str()?.to_owned())),
    }
}

fn published(package: &Value, folder: &Folder) -> Option<Published> {
    let name = package["identifier"].as_str()?;
    // A release fills in such a version as `$VERSION`.
    let is_blank = |text: &str| text.contains(['$', '{', '<']);
    let version = package["version"]
        .as_str()
        .filter(|version| !is_blank(version));
    let pinned = version.map_or(name.to_owned(), |version| format!("{name}@{version}"));
    let (runner, name) = match package["registryType"].as_str() {
        Some("npm") => (words(&["npx", "--yes"]), pinned),
        Some("pypi") => (words(&["uvx"]), pinned),
        Some("oci") => {
            let tagged = name.rsplit_once(':').filter(|(_, tag)| is_blank(tag));
            let image = tagged.map_or(name, |(image, _)| image);
            (words(&["docker", "run"]), image.to_owned())
        }
        _ => (Vec::new(), name.to_owned()),
    };

    // Some files keep the server's subcommand among the runtime's arguments, after the runtime's own options.
    let is_for_runtime = |argument: &&Value| {
        let value = argument["value"].as_str().unwrap_or("-");
        argument["type"] == "named" || value.starts_with('-') || package["registryType"] == "oci"
    };
    let after_runtime = elements(&package["runtimeArguments"])
        .iter()
        .skip_while(is_for_runtime);
    let arguments = after_runtime.chain(elements(&package["packageArguments"]));
    let variables = elements(&package["environmentVariables"]).iter();
    let launch = Documented {
        words: [name]
            .into_iter()
            .chain(arguments.flat_map(argument))
            .collect(),
        env: variables.filter_map(variable).collect(),
        source: folder.path(FILE),
        folder: folder.clone(),
    };
    Some(Published { runner, launch })
}

/// The words of an argument that the launch cannot do without.
fn argument(input: &Value) -> Vec<String> {
    let name = input["name"].as_str().filter(|_| input["type"] == "named");
    let value = value_of(input);
    let is_required = input["isRequired"] == true;
    let is_optional = input["isRequired"] == false;
    let chooses_stdio = name.into_iter().chain(value.as_deref()).any(is_about_stdio);
    let is_fixed =
        input["value"].is_string() && !value.as_ref().is_some_and(|value| value.contains('{'));
    // The format has no word for an option that takes no value, so that is one with nothing said about a value.
    let describes_value = [
        "description",
        "valueHint",
        "placeholder",
        "format",
        "isSecret",
    ]
    .iter()
    .any(|key| !input[key].is_null());
    let is_switch = value.is_none()
        && name.is_some_and(|name| !secrets::looks_secret(name))
        && (chooses_stdio || input["format"] == "boolean" || !describes_value);
    let is_meant = !is_optional && (is_fixed || (is_switch && !describes_value));
    if !(is_required || chooses_stdio || is_meant) {
        return Vec::new();
    }
    let value = value.or((!is_switch).then(|| BLANK.to_owned()));
    let name = name.map(|name| {
        if name.starts_with('-') {
            name.to_owned()
        } else {
            format!("--{name}")
        }
    });
    name.into_iter().chain(value).collect()
}

fn variable(input: &Value) -> Option<(String, String)> {
    let name = input["name"].as_str()?.to_owned();
    match value_of(input) {
        Some(value) if is_about_stdio(&value) => Some((name, value)),
        _ => (input["isRequired"] == true).then(|| (name, BLANK.to_owned())),
    }
}

/// With each `{variable}` that has a value filled in.
fn value_of(input: &Value) -> Option<String> {
    let mut value = input["value"]
        .as_str()
        .or(input["default"].as_str())?
        .to_owned();
    for (name, variable) in input["variables"].as_object().into_iter().flatten() {
        if let Some(filled) = value_of(variable) {
            value = value.replace(&format!("{{{name}}}"), &filled);
        }
    }
    Some(value)
}
