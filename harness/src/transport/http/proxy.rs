//! Choosing the proxy for a URL.

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::{Failure, Url};

/// `variable` reads the environment.
pub(super) fn for_url(
    url: &Url,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Intercept>, Failure> {
    let read = |name: &str| {
        let values = [variable(&name.to_lowercase()), variable(name)];
        values.into_iter().flatten().find(|value| !value.is_empty())
    };
    let name = if url.is_secure() {
        "HTTPS_PROXY"
    } else {
        "HTTP_PROXY"
    };
    let (Some(proxy), Ok(uri)) = (read(name), url.origin().parse::<Uri>()) else {
        return Ok(None);
    };
    let exempt = read("NO_PROXY").unwrap_or_default();
    let through = |proxy: &str| {
        Matcher::builder()
            .all(proxy)
            .no(&exempt)
            .build()
            .intercept(&uri)
    };
    // The matcher also gives nothing for a value that it cannot read, which must not pass for an exemption.
    if exempt.trim() == "*" || through("http://localhost").is_none() {
        return Ok(None);
    }
    let proxy = through(&proxy).filter(|proxy| proxy.uri().scheme_str() == Some("http"));
    // To a proxy on another machine, loopback is that machine.
    let is_here = |proxy: &Intercept| {
        Url::parse(&proxy.uri().to_string()).is_ok_and(|proxy| proxy.is_loopback())
    };
    if url.is_loopback() {
        return Ok(proxy.filter(|proxy| url.is_secure() && is_here(proxy)));
    }
    match proxy {
        Some(proxy) => Ok(Some(proxy)),
        // The value may hold a password, so it is not repeated.
        None => Err(Failure::Proxy(format!(
            "{name} is not of the form http://[USER:PASSWORD@]HOST:PORT"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variables_choose_the_proxy() {
        let (far, near) = ("http://proxy.test:1/", "http://127.0.0.1:1/");
        for (url, variables, expected) in [
            ("https://a.test", &[("HTTPS_PROXY", far)][..], far),
            ("https://a.test", &[("https_proxy", "proxy.test:1")], far),
            (
                "https://a.test",
                &[("https_proxy", ""), ("HTTPS_PROXY", far)],
                far,
            ),
            ("https://a.test", &[("HTTP_PROXY", far)], "direct"),
            ("http://a.test", &[("HTTP_PROXY", far)], far),
            (
                "https://b.a.test",
                &[("HTTPS_PROXY", far), ("NO_PROXY", "x, .a.test")],
                "direct",
            ),
            (
                "https://ba.test",
                &[("HTTPS_PROXY", far), ("NO_PROXY", "a.test")],
                far,
            ),
            (
                "https://a.test",
                &[("HTTPS_PROXY", far), ("no_proxy", "*")],
                "direct",
            ),
            (
                "https://192.0.2.1",
                &[("HTTPS_PROXY", far), ("no_proxy", "*")],
                "direct",
            ),
            (
                "https://192.0.2.1",
                &[("HTTPS_PROXY", far), ("NO_PROXY", "192.0.2.0/24")],
                "direct",
            ),
            ("https://localhost", &[("HTTPS_PROXY", far)], "direct"),
            ("https://localhost", &[("HTTPS_PROXY", near)], near),
            ("http://[::1]", &[("HTTP_PROXY", near)], "direct"),
            (
                "https://a.test",
                &[("HTTPS_PROXY", "socks5://proxy.test:1")],
                "error",
            ),
            ("https://a.test", &[("HTTPS_PROXY", "not a proxy")], "error"),
        ] {
            let variable = |name: &str| {
                let found = variables.iter().find(|(known, _)| *known == name);
                found.map(|(_, value)| value.to_string())
            };
            let chosen = match for_url(&Url::parse(url).unwrap(), variable) {
                Ok(Some(proxy)) => proxy.uri().to_string(),
                Ok(None) => "direct".to_owned(),
                Err(_) => "error".to_owned(),
            };
            assert_eq!(chosen, expected, "{url} with {variables:?}");
        }
    }
}
