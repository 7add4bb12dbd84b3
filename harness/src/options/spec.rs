//! What there is to know about an option, apart from its value.

use super::Options;
use super::field::Field;
use super::needs::Need;

/// A command that takes [`Options`]. The `cargo test` front counts as `run`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Command {
    Run,
    Probe,
    Smoke,
    Report,
    Snapshot,
    Tools,
    Call,
    Bridge,
    Login,
    List,
    Explain,
    Check,
}

impl Command {
    /// Whether it takes a server.
    pub(crate) fn connects(self) -> bool {
        super::table::CONNECTING.contains(&self)
    }
}

/// One row of the table of options.
pub(crate) struct Spec {
    /// Its key in `mcp-conform.json`.
    pub key: String,
    pub help: &'static str,
    /// Its heading in `--help`.
    pub group: &'static str,
    pub usage: Usage,
    pub field: fn(&Options) -> &dyn Field,
    pub field_mut: fn(&mut Options) -> &mut dyn Field,
    /// Moves this option from the second into the first.
    pub overlay: fn(&mut Options, &mut Options),
}

impl Spec {
    /// Its name on the command line, without the dashes.
    pub(crate) fn flag(&self) -> &str {
        self.usage.flag.unwrap_or(&self.key)
    }

    pub(crate) fn is_for(&self, command: Command) -> bool {
        self.usage.commands.contains(&command)
    }

    pub(super) fn is_set(&self, options: &Options) -> bool {
        (self.field)(options).is_set()
    }

    pub(super) fn clear(&self, options: &mut Options) {
        (self.field_mut)(options).clear();
    }
}

/// What becomes of a key of the configuration when the command line names a server of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnOtherServer {
    /// It may call a tool or hand over a secret, so the user has to confirm it with `--config`.
    Refused,
    /// It describes the file's own server.
    Dropped,
    /// It only says how to judge or to report.
    Kept,
}

/// Where and how an option applies.
pub(crate) struct Usage {
    pub commands: &'static [Command],
    pub needs: &'static [Need],
    pub on_other_server: OnOtherServer,
    pub replaces: bool,
    pub takes_tmp: bool,
    pub is_common: bool,
    pub value_name: Option<&'static str>,
    pub flag: Option<&'static str>,
    pub short: Option<char>,
    pub takes_hyphens: bool,
}

/// An option of these commands. The others refuse its flag and ignore its key.
pub(super) fn of(commands: &'static [Command]) -> Usage {
    Usage {
        commands,
        needs: &[],
        on_other_server: OnOtherServer::Refused,
        replaces: false,
        takes_tmp: false,
        is_common: false,
        value_name: None,
        flag: None,
        short: None,
        takes_hyphens: false,
    }
}

impl Usage {
    /// What `--help` calls its value.
    pub(super) fn value(mut self, name: &'static str) -> Self {
        self.value_name = Some(name);
        self
    }

    /// It has no effect unless all these hold.
    pub(super) fn needs(mut self, needs: &'static [Need]) -> Self {
        self.needs = needs;
        self
    }

    /// See [`OnOtherServer::Dropped`].
    pub(super) fn of_server(mut self) -> Self {
        self.on_other_server = OnOtherServer::Dropped;
        self
    }

    /// See [`OnOtherServer::Kept`].
    pub(super) fn harmless(mut self) -> Self {
        self.on_other_server = OnOtherServer::Kept;
        self
    }

    /// It is a list that chooses, so the command line replaces the file's and does not add to it.
    pub(super) fn replaces(mut self) -> Self {
        self.replaces = true;
        self
    }

    /// Its user fills in `${tmp}` for each launch. Other options refuse that variable.
    pub(super) fn takes_tmp(mut self) -> Self {
        self.takes_tmp = true;
        self
    }

    /// Most people need it, so `-h` shows it, and `--help` shows it first.
    pub(super) fn common(mut self) -> Self {
        self.is_common = true;
        self
    }

    /// Its flag is not named as its key is.
    pub(super) fn flag(mut self, name: &'static str) -> Self {
        self.flag = Some(name);
        self
    }

    pub(super) fn short(mut self, letter: char) -> Self {
        self.short = Some(letter);
        self
    }

    /// Its value may look like a flag.
    pub(super) fn takes_hyphens(mut self) -> Self {
        self.takes_hyphens = true;
        self
    }
}

/// Makes [`Options`] and `SPECS` of one table, so that they cannot disagree.
macro_rules! options {
    ($($group:literal { $(#[doc = $help:literal] $name:ident: $kind:ty = $usage:expr;)* })*) => {
        /// Every option, as it was given. One that was not is `None`, empty or false.
        #[derive(Clone, Debug, Default)]
        pub(crate) struct Options {
            $($(
                #[doc = $help]
                pub $name: $kind,
            )*)*
            /// The server's program and arguments from after `--`, or an image's arguments.
            pub program: Vec<std::ffi::OsString>,
            /// More arguments for whichever server is named.
            pub more_arguments: Vec<std::ffi::OsString>,
            /// Whether all that is read-only is probed.
            pub probes_read_only: bool,
            /// Whether a test makes the calls, which are in the sandbox by default.
            pub is_driven: bool,
        }

        pub(crate) static SPECS: std::sync::LazyLock<Vec<super::Spec>> = std::sync::LazyLock::new(|| {
            vec![$($(super::Spec {
                key: stringify!($name).replace('_', "-"),
                help: $help.trim(),
                group: $group,
                usage: $usage,
                field: |options| &options.$name,
                field_mut: |options| &mut options.$name,
                overlay: |under, over| {
                    super::field::Field::overlay(&mut under.$name, std::mem::take(&mut over.$name));
                },
            },)*)*]
        });
    };
}
pub(super) use options;
