//! Reads an epic from Beads, and keeps `bd` told of what becomes of its beads.

mod tracker;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rota_core::Problem;
use rota_core::plan::beads::Export;
use rota_core::text::headline;

pub(crate) use self::tracker::{News, Tracker};
use crate::project::read_strictly;
use crate::source::Written;
use crate::{Error, Result, clock};

const EXPORT: &str = ".beads/issues.jsonl";
const TIME_LIMIT: Duration = Duration::from_secs(60);
const OWN_EXPORT: &str = "`bd export`";

/// The `bd` program, for one repository.
struct Bd {
    program: PathBuf,
    root: PathBuf,
}

impl Bd {
    fn new(root: &Path) -> Self {
        Self { program: "bd".into(), root: root.to_owned() }
    }

    fn run(&self, actor: &str, arguments: &[&str]) -> std::result::Result<(), String> {
        let failed = |why: &str| format!("`bd {}` failed: {}", arguments[0], headline(why, 300));
        match self.complaint(actor, arguments) {
            Ok(None) => Ok(()),
            Ok(Some(why)) => Err(failed(&why)),
            Err(error) => Err(failed(&error.to_string())),
        }
    }

    /// What `bd` says if it fails. One that hangs is ended, since agents wait for their claims.
    fn complaint(&self, actor: &str, arguments: &[&str]) -> std::io::Result<Option<String>> {
        let (errors, deadline) = (tempfile::NamedTempFile::new()?, Instant::now() + TIME_LIMIT);
        let mut command = Command::new(&self.program);
        command.args(["--actor", actor]).args(arguments).current_dir(&self.root);
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors.reopen()?).spawn()?;
        while Instant::now() < deadline {
            match child.try_wait()? {
                Some(status) if status.success() => return Ok(None),
                Some(_) => {
                    return Ok(Some(
                        String::from_utf8_lossy(&fs_err::read(errors.path())?).into_owned(),
                    ));
                }
                None => std::thread::sleep(Duration::from_millis(10)),
            }
        }
        child.kill()?;
        child.wait()?;
        Ok(Some(format!("it did not end in {} s", TIME_LIMIT.as_secs())))
    }

    fn export(&self) -> Result<Export> {
        let scratch = tempfile::tempdir()?;
        let file = scratch.path().join("export.jsonl");
        let hint = format!("fix that, or take `bd` off PATH to use {EXPORT}");
        self.run("rota", &["export", "-o", &file.to_string_lossy()])
            .map_err(|why| Error::Refused(Problem::new(why).hint(hint)))?;
        parse(&file, OWN_EXPORT)
    }
}

fn parse(file: &Path, name: &str) -> Result<Export> {
    Ok(Export::parse(&read_strictly(file)?).map_err(|problem| problem.in_file(name))?)
}

/// With `bd` installed its own export is used, since the file in the repository may be stale.
pub(crate) fn read(root: &Path, epic: &str) -> Result<Written> {
    let updates_beads = which::which("bd").is_ok();
    let (export, name) = if updates_beads {
        (Bd::new(root).export()?, OWN_EXPORT)
    } else {
        (parse(&root.join(EXPORT), EXPORT)?, EXPORT)
    };
    let (title, tasks) =
        export.plan(epic, clock::now()).map_err(|problem| problem.in_file(name))?;
    let file = Some(name.to_owned());
    Ok(Written { plan: tasks.into(), title, file, updates_beads, ..Written::default() })
}
