//! Confinement by bubblewrap: a root that holds only the sandbox's paths, and namespaces of its own.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::files::resolve;
use crate::helper::find;
use crate::spec::Reach;
use crate::{SandboxSpec, services};

/// As root, bubblewrap keeps its capabilities unless it is told to drop them.
const ISOLATION: [&str; 5] =
    ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"];
const KERNEL_FOLDERS: [&str; 4] = ["--dev", "/dev", "--proc", "/proc"];

pub(crate) fn probe() -> io::Result<()> {
    let mut command = Command::new(find("bwrap")?);
    let output = command
        .args(ISOLATION)
        .args(["--ro-bind", "/", "/"])
        .args(KERNEL_FOLDERS)
        .arg("true")
        .output()?;
    if output.status.success() {
        Ok(())
    } else {
        Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim()))
    }
}

/// Runs `shell` under `bwrap`. It applies seccomp to this process first.
pub(crate) fn run(spec: &SandboxSpec, shell: &[OsString]) -> io::Result<i32> {
    let forwards_services = !spec.network && !spec.services.is_empty();
    let mut command = spec.command(find("bwrap")?);
    command.args(ISOLATION).args(KERNEL_FOLDERS).args(["--tmpfs", "/tmp"]);
    let mut layers = spec.layers();
    // Make the folders above a path under /tmp read-only, since writes there would be lost.
    let mut leads: Vec<&Path> = layers
        .iter()
        .filter_map(|(path, _)| {
            path.ancestors().skip(1).find(|lead| lead.parent() == Some(Path::new("/tmp")))
        })
        .collect();
    leads.dedup();
    leads.retain(|lead| !layers.iter().any(|(path, _)| lead.starts_with(path)));
    layers.splice(..0, leads.into_iter().map(|lead| (lead, Reach::Hidden)));
    // Mount `/sys` last: it brings many mounts along, and each one slows the later ones.
    layers.sort_by_key(|(path, _)| path.starts_with("/sys"));
    for (path, reach) in &layers {
        match reach {
            Reach::Write => command.arg("--bind").args([path, path]),
            // Mostly `/bin` and `/lib` lead into `/usr`, and a link costs less than a mount.
            Reach::Read if path.parent() == Some(Path::new("/")) && leads_into_usr(path) => {
                command.arg("--symlink").arg(resolve(path)).arg(path)
            }
            Reach::Read => command.arg("--ro-bind").args([path, path]),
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
    if forwards_services {
        command.args(["--ro-bind".as_ref(), spec.exe.as_os_str(), services::HELPER.as_ref()]);
    }
    for (path, _) in layers.iter().filter(|(path, reach)| *reach == Reach::Hidden && path.is_dir())
    {
        command.arg("--remount-ro").arg(path);
    }
    command.args(["--remount-ro", "/"]);
    if spec.network {
        command.arg("--share-net");
    }

    // The host's abstract Unix sockets come with its network.
    #[cfg(target_os = "linux")]
    crate::seccomp::apply(crate::seccomp::Sockets {
        unix: !spec.network || crate::landlock::scope_abstract_sockets()?,
        internet: crate::seccomp::Internet::All,
    })?;

    command.arg("--");
    if forwards_services {
        services::run_forwarding(command, &spec.services, shell)
    } else {
        Err(command.args(shell).exec())
    }
}

fn leads_into_usr(path: &Path) -> bool {
    path.is_symlink() && resolve(path).starts_with("/usr")
}
