//! Confinement by bubblewrap: a root that holds only the sandbox's paths, and namespaces of its own.

use std::io;
use std::path::Path;
use std::process::Command;

use crate::files::resolve;
use crate::helper::find;
use crate::spec::Reach;
use crate::{Keeper, SandboxSpec};

/// Where Rota's binary is, inside the sandbox.
const SERVER: &str = "/.server";

/// As root, bubblewrap keeps its capabilities unless it is told to drop them.
const ISOLATION: [&str; 5] =
    ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"];
const KERNEL_FOLDERS: [&str; 4] = ["--dev", "/dev", "--proc", "/proc"];

/// A command that succeeds if bubblewrap works here.
pub(crate) fn trial() -> io::Result<Command> {
    let mut command = Command::new(find("bwrap")?);
    command.args(ISOLATION).args(["--ro-bind", "/", "/"]).args(KERNEL_FOLDERS).arg("true");
    Ok(command)
}

/// The command that runs Rota's binary in the sandbox, as the process that no other can kill.
pub(crate) fn command(keeper: &Keeper, spec: &SandboxSpec) -> io::Result<Command> {
    let mut command = keeper.command(find("bwrap")?);
    command.args(ISOLATION).arg("--as-pid-1").args(KERNEL_FOLDERS);
    command.arg("--bind").arg(&spec.temp).arg("/tmp");
    let mut layers = spec.layers();
    // Make the folders above a path under /tmp read-only, since they are not the machine's own.
    let mut leads = spec.entries_of_tmp();
    leads.retain(|lead| lead.is_dir() && !layers.iter().any(|(path, _)| lead.starts_with(path)));
    layers.splice(..0, leads.into_iter().map(|lead| (lead, Reach::Hidden)));
    layers.extend(spec.denied.iter().map(|path| (path.as_path(), Reach::Hidden)));
    // Mount `/sys` last: it brings many mounts along, and each one slows the later ones.
    layers.sort_by_key(|(path, _)| path.starts_with("/sys"));
    for (path, reach) in &layers {
        match reach {
            Reach::Write => command.arg("--bind").args([path, path]),
            // Mostly `/bin` and `/lib` lead into `/usr`, and a link costs less than a mount.
            Reach::Read if path.parent() == Some(Path::new("/")) && leads_into_usr(path) => {
                command.arg("--symlink").arg(resolve(path)).arg(path)
            }
            // The sandbox starts with the first command, and the path may have gone by then.
            Reach::Read => command.arg("--ro-bind-try").args([path, path]),
            Reach::Hidden if path.is_dir() => command.arg("--tmpfs").arg(path),
            Reach::Hidden => command.args(["--ro-bind", "/dev/null"]).arg(path),
        };
    }
    for link in &spec.links {
        let around = layers.iter().rfind(|(folder, _)| link.starts_with(folder));
        let is_there = around.is_some_and(|(_, reach)| *reach != Reach::Hidden)
            || layers.iter().any(|(path, _)| path.starts_with(link))
            || ["/dev", "/proc"].iter().any(|kernels| link.starts_with(kernels));
        if !is_there {
            command.arg("--symlink").arg(resolve(link)).arg(link);
        }
    }
    command.arg("--ro-bind").arg(&spec.exe).arg(SERVER);
    for (path, _) in layers.iter().filter(|(path, reach)| *reach == Reach::Hidden && path.is_dir())
    {
        command.arg("--remount-ro").arg(path);
    }
    command.args(["--remount-ro", "/"]);
    if spec.network {
        command.arg("--share-net");
    }
    command.args(["--", SERVER]);
    Ok(command)
}

/// The server's part, inside the sandbox.
#[cfg(target_os = "linux")]
pub(crate) fn limit_sockets(spec: &SandboxSpec) -> io::Result<()> {
    use crate::seccomp::{Internet, Sockets, Unix};
    // The host's abstract Unix sockets come with its network.
    let is_apart = !spec.network || crate::landlock::scope_abstract_sockets()?;
    let unix = if is_apart { Unix::All } else { Unix::None };
    crate::seccomp::apply(&Sockets { unix, internet: Internet::All })
}

fn leads_into_usr(path: &Path) -> bool {
    path.is_symlink() && resolve(path).starts_with("/usr")
}
