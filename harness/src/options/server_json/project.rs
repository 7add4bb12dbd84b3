//! What the project beside `server.json` says of the package that it builds.

use std::path::Path;

use crate::gate::ServerJson;
use crate::json::{Node, Source};
use crate::transport::{Ecosystem, Manifest};

/// `None` if there is no project of a kind that the file lists. One that cannot be read is not this check's business.
pub(super) fn manifest(folder: &Path, file: &ServerJson) -> Option<Manifest> {
    let projects = [of_node(folder), of_python(folder)].into_iter().flatten();
    let listed = projects
        .filter(|it| file.entries_in(it.ecosystem).next().is_some())
        .collect::<Vec<_>>();
    // Of two, either may be the one that is launched.
    <[Manifest; 1]>::try_from(listed).ok().map(|[only]| only)
}

fn of_node(folder: &Path) -> Option<Manifest> {
    let json = Node::read(&folder.join("package.json")).ok()?.to_value();
    // The root of a workspace is not what is published.
    let is_published = json["private"] != true && json["workspaces"].is_null();
    let name = json["name"].as_str().filter(|_| is_published)?;
    Some(Manifest::of_npm(name, &json))
}

fn of_python(folder: &Path) -> Option<Manifest> {
    let source = Source::read(&folder.join("pyproject.toml")).ok()?;
    let toml = crate::options::host_config::toml::parse(source)
        .ok()?
        .to_value();
    let project = &toml["project"];
    let readme = project["readme"]
        .as_str()
        .or(project["readme"]["file"].as_str());
    let readme = readme.and_then(|file| Source::read(&folder.join(file)).ok());
    Some(Manifest {
        ecosystem: Ecosystem::Python,
        name: project["name"].as_str()?.to_owned(),
        version: project["version"].as_str().unwrap_or_default().to_owned(),
        claims: readme.map(|readme| Manifest::claims_in(readme.text())),
    })
}
