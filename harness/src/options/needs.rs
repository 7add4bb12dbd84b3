//! What an option needs in order to have an effect.

use super::Options;
use crate::gate::Directory;

pub(crate) struct Need {
    pub holds: fn(&Options) -> bool,
    /// Completes "`--option` has no effect".
    pub when: &'static str,
    pub fix: &'static str,
}

pub(super) const URL: Need = Need {
    holds: |options| options.url.is_some(),
    when: "without a server at a URL",
    fix: "add `--url`, or leave it out; a stdio server gets its credentials from `--env`",
};

pub(super) const LAUNCH: Need = Need {
    holds: Options::launches,
    when: "on a server that is running already",
    fix: "also give the command that starts it, or use `--header`",
};

/// A case's commands and `--reset` run where the server would.
pub(super) const LOCAL_PROGRAM: Need = Need {
    holds: |options| options.launches() || !options.cases.is_empty() || options.reset.is_some(),
    when: "on a server that is running already",
    fix: "also give the command that starts it, or leave it out",
};

pub(super) const IMAGE: Need = Need {
    holds: |options| options.docker.is_some(),
    when: "without an image",
    fix: "add `--docker IMAGE`, or leave it out",
};

pub(super) const PACKAGE: Need = Need {
    holds: |options| options.package.is_some(),
    when: "without a package",
    fix: "add `--package FILE`, or leave it out",
};

pub(super) const REGISTRY: Need = Need {
    holds: |options| options.directory.contains(&Directory::Registry),
    when: "unless the registry's rules are checked",
    fix: "add `--directory registry`, or leave it out",
};

pub(super) const HOST_CONFIG: Need = Need {
    holds: |options| options.host_config.is_some(),
    when: "without a host's file",
    fix: "name that with `--host-config FILE`",
};

pub(super) const CLIENT_ID: Need = Need {
    holds: |options| options.client_id.is_some(),
    when: "without the client that the secret belongs to",
    fix: "add `--client-id ID`",
};

pub(super) const PROBES: Need = Need {
    holds: Options::probes,
    when: "when nothing is probed",
    fix: "use `mcp-conform probe`, or add `--probe-tool NAME`",
};

pub(super) const SANDBOX: Need = Need {
    holds: Options::uses_sandbox,
    when: "outside the sandbox",
    fix: "leave it out, or use it with `--sandbox`, or when probing without `--live`",
};

pub(super) const CONTAINED_BY_DEFAULT: Need = Need {
    holds: |options| options.is_driven || options.probes() || !options.cases.is_empty(),
    when: "when nothing is probed or replayed, since the server is live anyway",
    fix: "leave it out",
};

pub(super) const NO_SANDBOX: Need = Need {
    holds: |options| !options.is_all_in_sandbox(),
    when: "beside `sandbox`, `upstream` or `record-upstream`",
    fix: "leave out one of the two",
};

pub(super) const STAND_IN: Need = Need {
    holds: |options| options.launches() && options.docker.is_none(),
    when: "on a container, or on a server that is running already",
    fix: "give the command that starts the server on this machine",
};

pub(super) const RECORDING: Need = Need {
    holds: Options::may_record,
    when: "beside `upstream`, or when tools are probed",
    fix: "record in a run of its own",
};

pub(super) const CASES: Need = Need {
    holds: |options| !options.cases.is_empty(),
    when: "without cases of your own",
    fix: "add `--cases PATH`, or leave it out",
};

pub(super) const BASELINE: Need = Need {
    holds: |options| options.baseline.is_some(),
    when: "when there is no baseline to update",
    fix: "name its file with `--baseline FILE`",
};

pub(super) const SEVERAL_LAUNCHES: Need = Need {
    holds: |options| !options.quick,
    when: "with `--quick`, which launches once",
    fix: "leave out one of the two",
};
