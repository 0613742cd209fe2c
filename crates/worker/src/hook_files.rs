//! What the hooks that are not the project's must read in order to run in a sandbox.

use std::path::Path;

use rota_core::hooks::{Hook, Origin};
use rota_sandbox::scripts::with_neighbours;
use rota_sandbox::{Host, SandboxSpec};

use crate::Result;

/// Opens the person's `hooks` folder, the plugins' folders and the scripts that commands name,
/// with their neighbours.
pub(crate) fn show(spec: &mut SandboxSpec, hooks: &[Hook], host: &Host, home: &Path) -> Result<()> {
    for hook in hooks.iter().filter(|hook| hook.origin != Origin::Project) {
        if let Origin::Plugin(folder) = &hook.origin {
            spec.show(folder.into());
            continue;
        }
        let folder = host.folder("CLAUDE_CONFIG_DIR", ".claude").join("hooks");
        let named = hook.named_paths().into_iter().map(|path| host.absolute(&path));
        let scripts = named.filter(|path| path.is_file()).flat_map(|path| with_neighbours(&path));
        for path in [folder].into_iter().chain(scripts) {
            spec.show_script(&path, host, home)?;
        }
    }
    Ok(())
}
