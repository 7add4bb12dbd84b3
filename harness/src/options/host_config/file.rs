//! A host's file, and the choice of a server in it.

use std::path::{Path, PathBuf};

use super::hosts::{HostProfile, Layout, Quirk};
use crate::error::{Error, Result};
use crate::json::{Member, Node, Source};
use crate::options::values::HostFormat;
use crate::text;

pub(super) struct HostFile {
    pub root: Node,
    pub text: String,
    pub is_toml: bool,
    /// Absolute.
    pub folder: PathBuf,
    /// In lower case, as is `folder_name`.
    pub name: String,
    pub folder_name: String,
}

/// A server that a file lists.
pub(super) struct ListedServer<'a> {
    pub name: &'a Node,
    pub entry: &'a Node,
    /// Its member of `projects`, if it is not for every project.
    project: Option<&'a Member>,
}

impl HostFile {
    pub(super) fn read(path: &Path, format: Option<HostFormat>) -> Result<Self> {
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let folder = absolute.parent().unwrap_or(&absolute).to_owned();
        let name = last_name(&absolute);
        if path.is_file() && (name.ends_with(".mcpb") || name.ends_with(".dxt")) {
            return Err(Error::new(
                format!("{} is a packed bundle", path.display()),
                "unzip it, and give its `manifest.json`",
            ));
        }
        let source = Source::read(path)?;
        let text = source.text().to_owned();
        let is_toml = match format {
            Some(format) => format == HostFormat::Codex,
            None => {
                name.ends_with(".toml") || text.lines().any(|line| line.starts_with("[mcp_servers"))
            }
        };
        let root = if is_toml {
            parse_toml(source, path)?
        } else {
            Node::parse(source)?
        };
        root.members()?;
        Ok(Self {
            root,
            text,
            is_toml,
            folder_name: last_name(&folder),
            folder,
            name,
        })
    }

    /// The value under these keys, which are joined by `.`.
    pub(super) fn at(&self, keys: &str) -> Option<&Node> {
        keys.split_terminator('.')
            .try_fold(&self.root, |node, key| node.get(key))
    }

    /// The folder of the plugin, extension or bundle that the file describes.
    pub(super) fn package(&self) -> &Path {
        let above = self
            .folder
            .parent()
            .filter(|_| self.folder_name == ".claude-plugin");
        above.unwrap_or(&self.folder)
    }

    /// The project that the server is started for. A file of the user's serves whichever is open: `here`.
    pub(super) fn project(
        &self,
        host: &HostProfile,
        server: &ListedServer<'_>,
        here: &Path,
    ) -> Result<PathBuf> {
        if let Some(project) = server.project {
            let folder = PathBuf::from(project.name());
            if !folder.is_dir() {
                let fix = "restore the folder, or add the server to a project that exists";
                return Err(project
                    .key
                    .error("the server's project does not exist", fix));
            }
            return Ok(folder);
        }
        let project = if host.folder == Some(&self.folder_name) {
            let home = std::env::home_dir().map(|home| real(&home));
            self.folder
                .parent()
                .filter(|folder| Some(real(folder)) != home)
        } else {
            let is_the_users = self
                .folder
                .parent()
                .is_some_and(|above| above.ends_with(".config"));
            (host.project_files.contains(&&*self.name) && !is_the_users).then_some(&*self.folder)
        };
        Ok(project.unwrap_or(here).to_owned())
    }

    /// The server that is named, or else the only one that the host would start in the folder `here`.
    pub(super) fn choose(
        &self,
        host: &HostProfile,
        name: Option<&str>,
        here: &Path,
    ) -> Result<ListedServer<'_>> {
        let projects = match (host.layout, self.at("projects")) {
            (Layout::NamedAndProjects, Some(projects)) => projects.members()?,
            _ => &[],
        };
        let listing = host.listings.iter().find_map(|keys| self.at(keys));
        let place = listing
            .or(projects.first().and(self.at("projects")))
            .ok_or_else(|| {
                self.root.error(
                    format!("the file has no `{}`", host.listings[0]),
                    "list the servers under that key, or name another host with `--host-format`",
                )
            })?;
        let mut servers = match (host.layout, self.at("name")) {
            (Layout::Single, Some(name)) => {
                name.as_str()?;
                vec![ListedServer {
                    name,
                    entry: place,
                    project: None,
                }]
            }
            (Layout::Single, None) => {
                return Err(self.root.error("the bundle has no `name`", "add one"));
            }
            _ => listed(listing, None)?,
        };

        // The open project's servers replace the user's. Those of other projects are a last resort.
        let here = real(here);
        let depth = |project: &&Member| real(project.name().as_ref()).components().count();
        let open = projects
            .iter()
            .filter(|project| here.starts_with(real(project.name().as_ref())))
            .max_by_key(depth);
        let mut elsewhere = Vec::new();
        for project in projects {
            for server in listed(project.value.get("mcpServers"), Some(project))? {
                if open.is_some_and(|open| open.name() == project.name()) {
                    servers.retain(|other| other.name() != server.name());
                    servers.push(server);
                } else {
                    elsewhere.push(server);
                }
            }
        }
        let is_wanted = |server: &ListedServer<'_>| name.is_none_or(|name| name == server.name());
        if !servers.iter().any(is_wanted) {
            servers.extend(elsewhere);
        }

        let (mut enabled, mut disabler) = (Vec::new(), None);
        for server in servers {
            match self.disabler(host, &server, open)? {
                Some(node) if is_wanted(&server) => disabler = Some(node),
                Some(_) => {}
                None => enabled.push(server),
            }
        }
        let mut names: Vec<&str> = Vec::new();
        for server in &enabled {
            if !names.contains(&server.name()) {
                names.push(server.name());
            }
        }
        let choices = format!("pass `--server` with one of {}", text::some_of(&names, 100));
        enabled.retain(is_wanted);
        match (enabled.len(), name) {
            (1, _) => Ok(enabled.remove(0)),
            (0, Some(name)) if let Some(node) = disabler => Err(node.error(
                format!("the server `{name}` is disabled"),
                "the host would not launch it: enable it first",
            )),
            _ if names.is_empty() => {
                Err(place.error("no server is enabled here", "add or enable one"))
            }
            (0, Some(name)) => Err(place.error(format!("there is no server `{name}`"), choices)),
            (count, None) if names.len() > 1 => {
                Err(place.error(format!("there are {count} servers"), choices))
            }
            _ => {
                let folders: Vec<&str> = enabled
                    .iter()
                    .filter_map(|one| Some(one.project?.name()))
                    .collect();
                Err(enabled[0].name.error(
                    format!("{} projects have a server of this name", folders.len()),
                    format!(
                        "run in, or pass `--cwd` with, one of {}",
                        text::some_of(&folders, 100)
                    ),
                ))
            }
        }
    }

    /// The value that turns the server off, if one does.
    fn disabler<'a>(
        &'a self,
        host: &HostProfile,
        server: &ListedServer<'a>,
        open: Option<&'a Member>,
    ) -> Result<Option<&'a Node>> {
        for (key, off) in [("enabled", false), ("disabled", true)] {
            if let Some(node) = server.entry.get(key)
                && node.as_bool()? == off
            {
                return Ok(Some(node));
            }
        }
        let of_file = |keys| self.at(keys).filter(|_| host.has(Quirk::ListsServers));
        let project = server.project.or(open);
        for (list, is_off_if_listed) in [
            (of_file("mcp.allowed"), false),
            (of_file("mcp.excluded"), true),
            (
                project.and_then(|one| one.value.get("disabledMcpServers")),
                true,
            ),
        ] {
            if let Some(list) = list
                && list
                    .as_array()?
                    .iter()
                    .any(|name| name.as_str() == Ok(server.name()))
                    == is_off_if_listed
            {
                return Ok(Some(list));
            }
        }
        Ok(None)
    }
}

impl<'a> ListedServer<'a> {
    pub(super) fn name(&self) -> &'a str {
        self.name.as_str().unwrap_or_default()
    }
}

#[cfg(feature = "cli")]
fn parse_toml(source: Source, _: &Path) -> Result<Node> {
    super::toml::parse(source)
}

#[cfg(not(feature = "cli"))]
fn parse_toml(_: Source, path: &Path) -> Result<Node> {
    let cause = format!("{} is TOML, which this build does not read", path.display());
    Err(Error::new(cause, "turn on mcp-conform's feature `cli`"))
}

fn listed<'a>(
    listing: Option<&'a Node>,
    project: Option<&'a Member>,
) -> Result<Vec<ListedServer<'a>>> {
    let members = listing.map_or(Ok(&[][..]), Node::members)?.iter();
    let server = |Member { key, value }: &'a Member| ListedServer {
        name: key,
        entry: value,
        project,
    };
    Ok(members
        .filter(|member| member.name() != "$schema")
        .map(server)
        .collect())
}

fn last_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
