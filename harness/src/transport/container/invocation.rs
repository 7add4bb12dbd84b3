//! Reading a `docker run` or `podman run` command line.

use std::ffi::OsString;
use std::ops::Range;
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
    /// The options of `run`.
    options: Vec<Flag>,
    /// The index of the first argument after those options, which is the image or a `--` before it.
    options_end: usize,
    pub image: Option<String>,
}

/// One option.
#[derive(Debug)]
struct Flag {
    /// Without its dashes.
    name: String,
    /// `true` for a switch.
    value: String,
    /// The arguments that spell it.
    words: Range<usize>,
    /// The switches that share its first argument, such as the `-i` of `-ie`.
    switches: Option<String>,
}

/// When the harness pulls the image. A launch never does, as that would count as the server's start-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pull {
    IfMissing,
    /// Once, before the first launch.
    First,
    /// The user has forbidden it, there is no image, or the engine will refuse the option.
    NotByHarness,
}

pub(super) fn is_engine(program: &Path) -> bool {
    let name = program.file_stem().unwrap_or_default();
    ENGINES.iter().any(|engine| name == *engine)
}

impl Invocation {
    /// `None` unless the subcommand is `run`.
    pub(super) fn read(arguments: &[OsString]) -> Option<Self> {
        let words: Vec<String> = arguments
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
            .collect();
        let (_, globals) = options(&words, 0);
        let head = match &words[globals..] {
            [run, ..] if run == "run" => globals + 1,
            [container, run, ..] if container == "container" && run == "run" => globals + 2,
            _ => return None,
        };
        let (options, options_end) = options(&words, head);
        let image = words[options_end..].iter().find(|word| *word != "--");
        Some(Self {
            globals: arguments[..globals].to_vec(),
            options,
            options_end,
            image: image.cloned(),
        })
    }

    /// Cuts the arguments after the options of `run`, and leaves out each `-e` whose variable `is_replaced`.
    pub(super) fn split<'a>(
        &self,
        arguments: &'a [OsString],
        is_replaced: impl Fn(&str) -> bool,
    ) -> (Vec<OsString>, &'a [OsString]) {
        let (start, end) = arguments.split_at(self.options_end);
        let mut start = start.to_vec();
        for flag in self.options.iter().rev() {
            let variable = flag.value.split('=').next().unwrap_or_default();
            if ["e", "env"].contains(&flag.name.as_str()) && is_replaced(variable) {
                start.splice(flag.words.clone(), flag.switches.iter().map(OsString::from));
            }
        }
        (start, end)
    }

    /// The name of each option of `run`, without its dashes, and its value.
    pub(super) fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options
            .iter()
            .map(|flag| (flag.name.as_str(), flag.value.as_str()))
    }

    fn values(&self, names: &[&str]) -> Vec<&str> {
        let named = self.options().filter(|(name, _)| names.contains(name));
        named.map(|(_, value)| value).collect()
    }

    pub(super) fn value(&self, name: &str) -> Option<&str> {
        self.values(&[name]).pop()
    }

    fn is_on(&self, names: &[&str]) -> bool {
        self.values(names)
            .pop()
            .is_some_and(|value| !["false", "0"].contains(&value))
    }

    /// Whether Podman's `-e PREFIX*` takes this variable from the client's environment.
    pub(super) fn imports(&self, variable: &str) -> bool {
        let mut prefixes = self
            .values(&["e", "env"])
            .into_iter()
            .filter_map(|value| value.strip_suffix('*'));
        prefixes.any(|prefix| variable.starts_with(prefix))
    }

    pub(super) fn pull(&self) -> Pull {
        if self.is_on(&["rootfs"]) {
            return Pull::NotByHarness;
        }
        match self.value("pull") {
            None | Some("missing") => Pull::IfMissing,
            Some("always" | "newer") => Pull::First,
            Some(_) => Pull::NotByHarness,
        }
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
        } else if self.value("restart").is_some_and(|policy| policy != "no") {
            (
                "`--restart` would hide a crash, and conflicts with the `--rm` that the harness adds",
                "remove `--restart`",
            )
        } else {
            return Ok(());
        };
        Err(Error::new(cause, fix))
    }
}

/// The options from index `next` on, and the index of the first word after them.
fn options(words: &[String], mut next: usize) -> (Vec<Flag>, usize) {
    let mut found = Vec::new();
    while let Some(word) = words
        .get(next)
        .filter(|word| word.starts_with('-') && *word != "--")
    {
        let first = next;
        next += 1;
        let mut add = |before: &str, name: &str, value: Option<&str>, is_switch: bool| {
            let value = value.or(is_switch.then_some("true"));
            let value =
                value.or_else(|| words.get(next).inspect(|_| next += 1).map(String::as_str));
            found.push(Flag {
                name: name.to_owned(),
                value: value.unwrap_or_default().to_owned(),
                words: first..next,
                switches: (before != "-").then(|| before.to_owned()),
            });
        };
        if let Some(long) = word.strip_prefix("--") {
            match long.split_once('=') {
                Some((name, value)) => add("-", name, Some(value), false),
                None => add(
                    "-",
                    long,
                    None,
                    LONG_SWITCHES.split(' ').any(|name| name == long),
                ),
            }
            continue;
        }
        for (index, letter) in word.char_indices().skip(1) {
            let (before, rest) = word.split_at(index);
            let (name, attached) = rest.split_at(letter.len_utf8());
            if SHORT_SWITCHES.contains(letter) && !attached.starts_with('=') {
                add(before, name, None, true);
            } else {
                let value = attached.strip_prefix('=').unwrap_or(attached);
                add(before, name, (!attached.is_empty()).then_some(value), false);
                break;
            }
        }
    }
    (found, next)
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
        assert_eq!((run.globals.len(), run.options_end), (2, 10));
        assert_eq!(run.image.as_deref(), Some("img"));
        assert!(run.check(true).is_ok());
        assert!(read("exec -i box run").is_none());
    }

    #[test]
    fn leaves_out_every_spelling_of_a_replaced_variable() {
        let line = "run -ie A=1 -eA --env A --env=A=2 -e AB=3 -l A -- img -e A";
        let words: Vec<_> = line.split(' ').map(OsString::from).collect();
        let (start, end) = read(line).unwrap().split(&words, |name| name == "A");
        assert_eq!(start, ["run", "-i", "-e", "AB=3", "-l", "A"]);
        assert_eq!(end, ["--", "img", "-e", "A"]);
    }

    #[test]
    fn refuses_what_cuts_off_the_pipes() {
        for (options, says) in [
            ("-it", "`-t`"),
            ("-i --tty", "`-t`"),
            ("-di", "`-d`"),
            ("-i --restart always", "`--restart`"),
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
