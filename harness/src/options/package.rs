//! `--package`: the target that launches an installed package as a host would.

use super::{Options, host_config};
use crate::error::Result;
use crate::settings::Settings;
use crate::transport::Installation;

/// Installs the package, and puts its command before the target's words, which are its arguments.
pub(super) fn install(options: &Options, settings: &mut Settings) -> Result<Option<Installation>> {
    let Some(file) = &options.package else {
        return Ok(None);
    };
    let (installation, installed) = Installation::of(file)?;
    let target = &mut settings.target;
    let program = installed.command(options.bin.as_deref())?;
    target.command.insert(0, program.into());
    target.withheld = host_config::all_variables_but(host_config::FEW_VARIABLES);
    let folder = match &target.cwd {
        Some(cwd) => cwd.display().to_string(),
        None => "an empty folder".to_owned(),
    };
    target.cwd.get_or_insert(installation.working_folder());
    let mut remark = format!("as in a host, the server was started in {folder}");
    if let Some(names) = host_config::missed(&target.withheld, &target.env) {
        remark += &format!(", without this shell's {names}; pass what it needs with `--env`");
    }
    settings.gates.hosts.launch_remark = Some(remark);
    target.bin = Some(installed.bin.clone());
    settings.gates.package = Some(installed);
    Ok(Some(installation))
}
