//! Making a launch of what documents say, in which some values are only examples.

use super::documents::Documented;
use crate::{secrets, text};

/// Parts of a value that show that the reader is to replace it.
const EXAMPLE_SIGNS: [&str; 6] = ["your", "my-", "my_", "example", "xxx", "acme"];

/// How the options end that say whose data is meant. Even a plain word after one is only an example.
const OWNER_OPTIONS: [&str; 9] = [
    "account",
    "id",
    "org",
    "organization",
    "owner",
    "project",
    "team",
    "tenant",
    "workspace",
];

/// After an option, only these are taken for a subcommand. Any other word may be that option's value.
const SERVING_COMMANDS: [&str; 5] = ["mcp", "run", "serve", "server", "start"];

/// What a program is given, beside its own command.
#[derive(Debug, Default)]
pub(super) struct Given {
    pub arguments: Vec<String>,
    /// The variables that choose stdio.
    pub env: Vec<(String, String)>,
    /// The variables that the user has to provide.
    pub needed: Vec<String>,
    /// Each variable that stands in `arguments` for an example, with that example.
    pub examples: Vec<(String, String)>,
    /// The variables that a document sets to a plain value, as `K=V`.
    pub settings: Vec<String>,
    /// The words of the README's launch that come before the arguments.
    pub start: Vec<String>,
    pub source: String,
    /// The README's arguments, if `server.json` does without some of them.
    pub also_shown: Option<String>,
}

/// A documented launch, with the words that it passes to the program.
pub(super) type Mention<'a> = (&'a Documented, &'a [String]);

impl Given {
    /// `declared` is the launch of `server.json`, which says what is required. A README only shows what is usual.
    pub(super) fn from(declared: Option<Mention<'_>>, shown: &[Mention<'_>]) -> Option<Self> {
        // A project's other pages are about special uses, so the first file that has a launch decides.
        let first_file = shown.first().map(|(launch, _)| &launch.source);
        let shown = shown
            .iter()
            .filter(|(launch, _)| Some(&launch.source) == first_file);
        let plainest = shown.min_by_key(|(_, arguments)| arguments.len()).copied();
        let (launch, arguments) = match (declared, plainest) {
            (Some((declared, [])), Some((launch, arguments))) => {
                let mode = mode_of(arguments);
                (if mode.is_empty() { declared } else { launch }, mode)
            }
            _ => {
                let (launch, arguments) = declared.or(plainest)?;
                (launch, arguments.to_vec())
            }
        };
        let mut given = Self {
            source: launch.source.clone(),
            ..Self::default()
        };
        given.take_arguments(&arguments);
        // A `server.json` that requires nothing at all may just never have been filled in.
        let is_bare = declared.is_some_and(|(launch, own)| own.is_empty() && launch.env.is_empty());
        let longer = plainest.filter(|(_, shown)| {
            let lacks_mode = mode_of(shown).iter().any(|word| !arguments.contains(word));
            lacks_mode || (is_bare && shown.len() > arguments.len())
        });
        if let Some((launch, shown)) = plainest {
            given.start = launch.words[..launch.words.len() - shown.len()].to_vec();
        }
        given.also_shown = longer.map(|(launch, shown)| {
            format!("`{}` in {}", secrets::mask(&shown.join(" ")), launch.source)
        });
        for (launch, _) in declared.into_iter().chain(plainest) {
            given.take_variables(&launch.env);
        }
        Some(given)
    }

    fn take_arguments(&mut self, words: &[String]) {
        let mut previous = "";
        for word in words {
            let (option, value) = match word.split_once('=') {
                Some(pair) if word.starts_with('-') => pair,
                _ if word.starts_with('-') => ("", ""),
                _ if previous.starts_with('-') && !previous.contains('=') => {
                    (previous, word.as_str())
                }
                _ => ("", word.as_str()),
            };
            previous = word;
            // As in `--user username`.
            let name = option.trim_start_matches('-');
            let repeats_option = name.len() > 1 && value.contains(name);
            let is_users_own = secrets::looks_secret(option)
                || OWNER_OPTIONS.contains(&text::last_word(name).as_str());
            if value.is_empty() || !(is_example(value) || repeats_option || is_users_own) {
                self.arguments.push(word.clone());
                continue;
            }
            let variable = self.variable_for(option);
            let before = &word[..word.len() - value.len()];
            self.arguments.push(format!("{before}${{env.{variable}}}"));
            self.examples.push((variable, value.to_owned()));
        }
    }

    /// With a prefix, `--path` and `--user` do not pick up what the shell has under those names.
    fn variable_for(&self, option: &str) -> String {
        let stem = match option.trim_start_matches('-') {
            name if name.len() < 2 => "ARGUMENT".to_owned(),
            name => name
                .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
                .to_uppercase(),
        };
        let name = format!("MCP_{stem}");
        let earlier = self
            .examples
            .iter()
            .filter(|(taken, _)| taken.starts_with(&name));
        match earlier.count() {
            0 => name,
            count => format!("{name}_{}", count + 1),
        }
    }

    fn take_variables(&mut self, env: &[(String, String)]) {
        for (name, value) in env {
            let is_known =
                self.needed.contains(name) || self.env.iter().any(|(set, _)| set == name);
            if is_known || !is_variable(name) {
                continue;
            }
            if !is_example(value) && (is_about_stdio(name) || is_about_stdio(value)) {
                self.env.push((name.clone(), value.clone()));
            } else if secrets::looks_secret(name) || is_example(value) {
                self.needed.push(name.clone());
            } else {
                self.settings.push(format!("{name}={value}"));
            }
        }
    }
}

/// The words that choose what the program does: its subcommands, and the option for stdio.
pub(super) fn mode_of(arguments: &[String]) -> Vec<String> {
    let is_subcommand = |word: &&String| !word.starts_with(['-', '.']) && !is_example(word);
    let mut mode: Vec<String> = arguments
        .iter()
        .take_while(is_subcommand)
        .cloned()
        .collect();
    let mut previous: Option<&String> = None;
    for word in &arguments[mode.len()..] {
        if is_about_stdio(word) || SERVING_COMMANDS.contains(&word.as_str()) {
            // It may be the value of the option before it, so that is kept too.
            if let Some(option) = previous
                && option.starts_with('-')
                && !option.contains('=')
                && !word.starts_with('-')
                && mode.last() != Some(option)
            {
                mode.push(option.clone());
            }
            mode.push(word.clone());
        }
        previous = Some(word);
    }
    mode
}

pub(super) fn is_about_stdio(word: &str) -> bool {
    word.to_lowercase().contains("stdio")
}

/// Only a plain word or a number means the same on every machine. A path, an address or a blank does not.
fn is_example(value: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_,".contains(c);
    let is_word =
        value.chars().all(is_plain) && !EXAMPLE_SIGNS.iter().any(|sign| value.contains(sign));
    let is_setting = [
        ".", "DEBUG", "INFO", "WARNING", "ERROR", "STDIO", "True", "False",
    ]
    .contains(&value);
    value.is_empty() || !(is_word || is_setting)
}

fn is_variable(name: &str) -> bool {
    // The shell's own, which a README may set to help a host find the program.
    !["PATH", "HOME", "PYTHONPATH"].contains(&name)
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(line: &str) -> Documented {
        Documented {
            words: shell_words::split(line).unwrap(),
            ..Documented::default()
        }
    }

    #[test]
    fn an_example_becomes_a_variable_and_the_rest_stays() {
        for (declared, shown, expected) in [
            (
                None,
                "serve --transport stdio -v",
                "serve --transport stdio -v",
            ),
            (
                None,
                "--api-key=abc --path /a/b",
                "--api-key=${env.MCP_API_KEY} --path ${env.MCP_PATH}",
            ),
            (
                None,
                "~/a <dir> .",
                "${env.MCP_ARGUMENT} ${env.MCP_ARGUMENT_2} .",
            ),
            (Some("--stdio"), "--key YOURS", "--stdio"),
            (Some(""), "mcp /a --key YOURS -t stdio", "mcp -t stdio"),
            (Some(""), "--root /a serve --stdio", "serve --stdio"),
            (Some(""), "--root=/a stdio", "stdio"),
            (Some(""), "--verbose serve --tags a b", "--verbose serve"),
            (
                None,
                "--team blue --org-id=7 --level debug acme",
                "--team ${env.MCP_TEAM} --org-id=${env.MCP_ORG_ID} --level debug ${env.MCP_ARGUMENT}",
            ),
        ] {
            let (declared, shown) = (declared.map(launch), launch(shown));
            let declared = declared.as_ref().map(|one| (one, &one.words[..]));
            let given = Given::from(declared, &[(&shown, &shown.words[..])]).unwrap();
            assert_eq!(given.arguments.join(" "), expected);
        }
    }
}
