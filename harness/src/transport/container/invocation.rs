//! Reading a `docker run` or `podman run` command line.

use std::ffi::OsString;
use std::path::Path;

use crate::error::{Error, Result};

pub(super) const ENGINES: [&str; 2] = ["docker", "podman"];

/// The options of either engine, or of its `run`, that take no value. Every other one does.
const LONG_SWITCHES: &str = "debug detach disable-content-trust env-host help http-proxy init interactive \
    no-healthcheck no-hostname no-hosts noout oom-kill-disable passwd privileged publish-all quiet read-only \
    read-only-tmpfs remote replace rm rmi rootfs sig-proxy syslog tls tls-verify tlsverify transient-store tty \
    unsetenv-all use-api-socket";
const SHORT_SWITCHES: &str = "dDiPqrt";

/// What the arguments of an engine say.
#[derive(Debug)]
pub(super) struct Invocation {
    /// The arguments before the subcommand, which choose the daemon or the store.
    pub globals: Vec<OsString>,
    /// How many arguments there are up to and with `run`.
    pub head: usize,
    /// The options of `run`, without their dashes. A switch has the value `true`.
    options: Vec<(String, String)>,
    pub image: Option<String>,
}

pub(super) fn is_engine(program: &Path) -> bool {
    let name = program.file_stem().unwrap_or_default();
    ENGINES.iter().any(|engine| name == *engine)
}

impl Invocation {
    /// `None` unless the subcommand is `run`.
    pub(super) fn read(arguments: &[OsString]) -> Option<Self> {
        let words: Vec<String> = (arguments.iter())
            .map(|word| word.to_string_lossy().into_owned())
            .collect();
        let (_, globals) = options(&words);
        let head = match &words[globals..] {
            [run, ..] if run == "run" => globals + 1,
            [container, run, ..] if container == "container" && run == "run" => globals + 2,
            _ => return None,
        };
        let (options, taken) = options(&words[head..]);
        Some(Self {
            globals: arguments[..globals].to_vec(),
            head,
            options,
            image: words.get(head + taken).cloned(),
        })
    }

    fn values(&self, names: &[&str]) -> impl Iterator<Item = &str> {
        let named = self
            .options
            .iter()
            .filter(|(name, _)| names.contains(&name.as_str()));
        named
            .map(|(_, value)| value.as_str())
            .collect::<Vec<_>>()
            .into_iter()
    }

    pub(super) fn value(&self, name: &str) -> Option<&str> {
        self.values(&[name]).last()
    }

    fn is_on(&self, names: &[&str]) -> bool {
        (self.values(names).last()).is_some_and(|value| !["false", "0"].contains(&value))
    }

    /// Whether `-e NAME` takes this variable from the client's environment.
    pub(super) fn forwards(&self, variable: &str) -> bool {
        self.values(&["e", "env"]).any(|value| value == variable)
    }

    /// Whether the image is one that a registry may have to supply.
    pub(super) fn may_pull(&self) -> bool {
        self.value("pull") != Some("never") && !self.is_on(&["rootfs"])
    }

    /// Whether the harness decides when to pull.
    pub(super) fn leaves_pull_open(&self) -> bool {
        self.may_pull() && self.value("pull").is_none()
    }

    /// Refuses options with which no server could be spoken to, or be tracked.
    pub(super) fn check(&self, needs_stdin: bool) -> Result<()> {
        let (cause, fix) = if self.is_on(&["t", "tty"]) {
            (
                "`-t` gives the container a terminal (TTY), which a host's pipes are not, and which would echo requests",
                "remove `-t` (`--tty`), and keep `-i`",
            )
        } else if self.is_on(&["d", "detach"]) {
            (
                "`-d` detaches the container from stdin and stdout, over which the server is spoken to",
                "remove `-d` (`--detach`), and give `-i`",
            )
        } else if needs_stdin && !self.is_on(&["i", "interactive"]) {
            (
                "without `-i` the container's stdin is empty, so the server would see no request",
                "add `-i` (`--interactive`) before the image, or use `--docker IMAGE`",
            )
        } else if self.value("cidfile").is_some() || self.value("rm") == Some("false") {
            (
                "the harness sets `--cidfile` and `--rm` itself, to track and remove each container",
                "remove `--cidfile` and `--rm=false`",
            )
        } else {
            return Ok(());
        };
        Err(Error::new(cause, fix))
    }
}

/// The options at the start of `words`, and how many words they take up.
fn options(words: &[String]) -> (Vec<(String, String)>, usize) {
    let (mut found, mut rest) = (Vec::new(), words.iter().peekable());
    while let Some(word) = rest.next_if(|word| word.starts_with('-')) {
        let mut add = |name: &str, value: Option<&str>, is_switch: bool| {
            let value = value.or(is_switch.then_some("true"));
            let value = value.or_else(|| rest.next().map(String::as_str));
            found.push((name.to_owned(), value.unwrap_or_default().to_owned()));
        };
        if word == "--" {
            break;
        }
        if let Some(long) = word.strip_prefix("--") {
            match long.split_once('=') {
                Some((name, value)) => add(name, Some(value), false),
                None => add(
                    long,
                    None,
                    LONG_SWITCHES.split(' ').any(|name| name == long),
                ),
            }
            continue;
        }
        for (index, letter) in word.char_indices().skip(1) {
            let (name, attached) = word[index..].split_at(letter.len_utf8());
            if SHORT_SWITCHES.contains(letter) && !attached.starts_with('=') {
                add(name, None, true);
            } else {
                let value = attached.strip_prefix('=').unwrap_or(attached);
                add(name, (!attached.is_empty()).then_some(value), false);
                break;
            }
        }
    }
    (found, words.len() - rest.count())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Option<Invocation> {
        Invocation::read(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn finds_the_image_among_options_and_arguments() {
        let run = read("-H unix://x container run --rm -ie KEY -v a:b --name=n img -t").unwrap();
        assert_eq!((run.globals.len(), run.head), (2, 4));
        assert_eq!(run.image.as_deref(), Some("img"));
        assert!(run.forwards("KEY") && run.check(true).is_ok());
        assert!(read("exec -i box run").is_none());
    }

    #[test]
    fn refuses_what_cuts_off_the_pipes() {
        for (options, says) in [
            ("-it", "`-t`"),
            ("-i --tty", "`-t`"),
            ("-di", "`-d`"),
            ("--rm", "without `-i`"),
            ("-i=false", "without `-i`"),
            ("-e -i", "without `-i`"),
        ] {
            let error = read(&format!("run {options} img -i")).unwrap().check(true);
            assert!(error.unwrap_err().to_string().contains(says), "{options}");
        }
        assert!(
            read("run -i --tty=false -eTEST=dt img")
                .unwrap()
                .check(true)
                .is_ok()
        );
    }
}
