//! The protected resource metadata: where it is, and whether it describes this server.

use url::{Position, Url};

use super::document::{Document, well_known};
use crate::json::brief;
use crate::oauth::{Findings, Stop, Web};
use crate::protocol::Level;
use crate::rules::auth;

pub(super) fn resource_metadata_urls(target: &Url, named: Option<&str>) -> Vec<Url> {
    let paths = [target.path(), target.path().trim_end_matches('/'), ""];
    let usual = paths
        .into_iter()
        .filter(|path| *path != "/")
        .map(|path| well_known(target, "oauth-protected-resource", path));
    let named = named.and_then(|named| target.join(named).ok());
    named.into_iter().chain(usual).collect()
}

/// Gives the resource and the first authorization server.
pub(super) fn judge_resource(
    web: &Web,
    document: &Document,
    omits_resource: bool,
    findings: &mut Findings,
) -> Result<(String, String), Stop> {
    let lacks = |member: &str| {
        let found = brief(&document.value[member]);
        let message = format!("the protected resource metadata has no usable `{member}`: {found}");
        document.stop(&auth::RESOURCE_METADATA, member, message)
    };
    let resource = document.value["resource"]
        .as_str()
        .ok_or_else(|| lacks("resource"))?;
    let issuer = document.value["authorization_servers"][0]
        .as_str()
        .ok_or_else(|| lacks("authorization_servers"))?;
    findings.held(&auth::RESOURCE_METADATA);

    // Behind its public name a server may also have another scheme.
    let scheme = resource.split(':').next().unwrap_or_default();
    let rest = &web.target[Position::BeforePath..];
    let public = web
        .public_host()
        .map(|host| format!("{scheme}://{host}{rest}"));
    let target = public
        .and_then(|url| url.parse().ok())
        .unwrap_or_else(|| web.target.clone());
    let message = |how: &str| {
        let url = &target[..Position::AfterPath];
        format!("the metadata's `resource` is {resource:?}, but the server is at {url}: {how}")
    };
    let is_for_the_origin = document.response.url.path().ends_with("-resource");
    match compare(resource, &target, is_for_the_origin) {
        Fit::Same => findings.held(&auth::RESOURCE_MATCHES),
        Fit::Near(how) => {
            let violation = document.violation("resource", message(how));
            findings.broke(&auth::RESOURCE_MATCHES, violation.at_most(Level::Advice));
        }
        Fit::Other(how) if omits_resource => {
            let violation = document.violation("resource", message(how));
            findings.broke(&auth::RESOURCE_MATCHES, violation);
        }
        Fit::Other(how) => {
            let rule = &auth::RESOURCE_MATCHES;
            let hint = format!(
                "{}. To test the server meanwhile, add `--omit-resource`",
                rule.hint
            );
            let violation = document.violation("resource", message(how)).hint(hint);
            return Err(Stop::Broken(rule, Box::new(violation)));
        }
    }
    Ok((resource.to_owned(), issuer.to_owned()))
}

#[derive(Debug, PartialEq, Eq)]
enum Fit {
    Same,
    /// Some clients accept it.
    Near(&'static str),
    Other(&'static str),
}

/// `is_for_the_origin` says that the document stands at the root, where it may describe the whole origin.
fn compare(resource: &str, target: &Url, is_for_the_origin: bool) -> Fit {
    let Ok(resource) = resource.parse::<Url>() else {
        return Fit::Other("it is no absolute URL");
    };
    let query = resource.query();
    for (differs, how) in [
        (resource.scheme() != target.scheme(), "the scheme differs"),
        (resource.host() != target.host(), "the host differs"),
        (resource.port() != target.port(), "the port differs"),
        (resource.fragment().is_some(), "it has a fragment"),
        (
            query.is_some() && query != target.query(),
            "the query differs",
        ),
    ] {
        if differs {
            return Fit::Other(how);
        }
    }
    let (own, wanted) = (resource.path(), target.path());
    if own == wanted || (own == "/" && is_for_the_origin) {
        return Fit::Same;
    }
    match wanted
        .trim_end_matches('/')
        .strip_prefix(own.trim_end_matches('/'))
    {
        Some("") => Fit::Near("the trailing slash differs, which strict clients refuse"),
        Some(rest) if rest.starts_with('/') => {
            Fit::Near("it is only a parent of the path, which strict clients refuse")
        }
        _ => Fit::Other("the path differs"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_of_a_resource_counts() {
        let target = "https://mcp.invalid/api/mcp?team=1".parse().unwrap();
        let fit = |resource, is_at_root| match compare(resource, &target, is_at_root) {
            Fit::Same => "same",
            Fit::Near(_) => "near",
            Fit::Other(how) => how,
        };
        for (resource, expected) in [
            ("HTTPS://MCP.invalid:443/api/mcp", "same"),
            ("https://mcp.invalid/api/mcp?team=1", "same"),
            ("https://mcp.invalid/api/mcp/", "near"),
            ("https://mcp.invalid/api", "near"),
            ("https://mcp.invalid", "near"),
            ("http://mcp.invalid/api/mcp", "the scheme differs"),
            ("https://www.mcp.invalid/api/mcp", "the host differs"),
            ("https://mcp.invalid:8443/api/mcp", "the port differs"),
            ("https://mcp.invalid/api/m", "the path differs"),
            ("https://mcp.invalid/api/mcp/mcp", "the path differs"),
            ("https://mcp.invalid/api/mcp?team=2", "the query differs"),
            ("https://mcp.invalid/api/mcp#top", "it has a fragment"),
            ("mcp.invalid/api/mcp", "it is no absolute URL"),
        ] {
            assert_eq!(fit(resource, false), expected, "{resource}");
        }
        assert_eq!(fit("https://mcp.invalid", true), "same");
    }
}
