//! Has a check run all its tests and name them, and reads what it reports.

use std::path::Path;
use std::time::SystemTime;

use rota_core::detect::CODE;
use rota_core::obstacle::Withheld;
use rota_core::text::decode;
use rota_sandbox::{Host, SandboxSpec};

/// A larger report is passed over, and the check's own output is read instead.
const MAX_REPORT_BYTES: u64 = 64 << 20;

/// Printed before the last command of a list, since a failure before that hides the rest.
pub(super) const LAST_COMMAND: &str = "[rota: the last command starts]";

/// With `-D warnings`, Clippy would stop at the first crate that has one, and pass over those that need it.
const CLIPPY_TO_THE_END: &str = "2>&1 | awk '{ print } / generated [0-9]+ warning/ { bad = 1 } /Finished/ { done = 1 } END { exit bad || !done }'";

/// Go's build cache misses a change to a C header outside a package's folder, but not one to the flags.
const GO_HEADERS: &str = r#"rota_headers=$(test ! -f go.mod || git ls-files --stage ':/*.h' ':/*.hpp')
test -z "$rota_headers" || export CGO_CPPFLAGS="$CGO_CPPFLAGS -DROTA_HEADERS=$(echo "$rota_headers" | cksum | cut -d' ' -f1)""#;

/// `command`, made to run on after a failure and to name each test.
pub(super) fn thorough(command: &str) -> String {
    let mut command = format!("{command}\n");
    if !command.contains("fail-fast") && !command.contains(['"', '\'']) {
        for runner in ["cargo test", "cargo nextest run"] {
            for end in [' ', ')', '\n'] {
                command = command
                    .replace(&format!("{runner}{end}"), &format!("{runner} --no-fail-fast{end}"));
            }
        }
    }
    if command.starts_with("make ") {
        command = command.replacen("make ", "make -k ", 1);
    }
    if let Some((first, last)) = split_last(&command) {
        command = format!("{first} && echo '{LAST_COMMAND}' && {last}");
    }
    for clippy in ["cargo clippy --all-targets", "cargo clippy --workspace --all-targets"] {
        for end in [')', '\n'] {
            command = command.replace(
                &format!("{clippy} -- -D warnings{end}"),
                &format!("{clippy} {CLIPPY_TO_THE_END}{end}"),
            );
        }
    }
    let pytest = r#"--junitxml='$ROTA_RESULTS/pytest-report.xml' --continue-on-collection-errors --maxfail=0"#;
    // tox hands on only the variables that it is told to. Each kind of its files has its own key.
    let tox = ["testenv", "env_run_base", "tool.tox.env_run_base"]
        .map(|section| format!("{section}.pass_env+=PYTEST_ADDOPTS"))
        .join(";");
    // Only `go test` knows these. Its cache of results misses what a test's subprocess reads.
    let go = "-test.v -test.count=1";
    format!(
        "export PYTEST_ADDOPTS=\"{pytest} $PYTEST_ADDOPTS\" TOX_OVERRIDE=\"${{TOX_OVERRIDE:-{tox}}}\" GOFLAGS=\"{go} $GOFLAGS\" UV_NO_SYNC=1\n{GO_HEADERS}\n{command}"
    )
}

/// Splits `a && b && c` before `c`, unless that `&&` may stand in quotes or in an expression.
fn split_last(command: &str) -> Option<(&str, &str)> {
    let (first, last) = command.rsplit_once("&&")?;
    let is_plain = ["[[", "((", "$(", "`", "<<", "#"].iter().all(|start| !first.contains(start));
    (is_plain && shlex::split(first).is_some()).then_some((first, last))
}

/// `command`, after each source file that it does not name has been made unusable.
pub(super) fn on_broken_code(command: &str) -> String {
    let sources = CODE.map(|ending| format!("'*.{ending}'")).join(" ");
    let words = command.split(|c: char| c.is_whitespace() || "'\"();".contains(c));
    let named = words.filter(|word| {
        word.contains('.')
            && !word.contains(['*', '$'])
            && !word.starts_with(['/', '-'])
            && !word.contains("..")
    });
    let is_script =
        |word: &&str| word.rsplit_once('.').is_some_and(|(_, ending)| CODE.contains(&ending));
    let spared: String = named.filter(is_script).map(|word| format!(" ':!{word}'")).collect();
    let spoil = r#"for file; do [ -L "$file" ] || echo ")( broken" > "$file"; done"#;
    format!("git ls-files -z -- {sources}{spared} | xargs -0 sh -c '{spoil}' sh\n{command}")
}

/// The JUnit files that were written in `folders` since `start`.
pub(super) fn junit_files(folders: &[&Path], start: SystemTime) -> Vec<String> {
    fn is_searched(entry: &walkdir::DirEntry) -> bool {
        let name = entry.file_name().to_string_lossy();
        // A suite's own temporary folders may hold the reports of nested runs.
        !["node_modules", ".venv", "site-packages", ".git", "deps", "incremental"].contains(&&*name)
            && !name.starts_with("pytest-of-")
    }
    let entries = folders
        .iter()
        .flat_map(|folder| walkdir::WalkDir::new(folder).into_iter().filter_entry(is_searched));
    let is_report = |entry: &walkdir::DirEntry| {
        let is_new = |state: walkdir::Metadata| {
            state.len() <= MAX_REPORT_BYTES && state.modified().is_ok_and(|time| time >= start)
        };
        entry.file_type().is_file()
            && entry.path().extension().is_some_and(|ending| ending == "xml")
            && entry.metadata().is_ok_and(is_new)
    };
    let texts = entries
        .flatten()
        .filter(is_report)
        .filter_map(|file| std::fs::read(file.path()).ok())
        .map(|bytes| decode(&bytes).0);
    texts.filter(|text| text.contains("<testsuite")).collect()
}

/// The difference between the person's machine and one command's sandbox.
pub(crate) struct Confinement<'a> {
    pub host: &'a Host,
    pub sandbox: &'a SandboxSpec,
    pub home: &'a Path,
}

impl Withheld for Confinement<'_> {
    fn path(&self, path: &str) -> Option<String> {
        // A command looks for the person's dotfiles in the home folder that it was given.
        let path = Path::new(path);
        let theirs = path
            .strip_prefix(self.home)
            .map_or(path.to_owned(), |inside| self.host.home.join(inside));
        let is_rotas = self.host.private.iter().any(|private| theirs.starts_with(private));
        let is_hidden = theirs.exists()
            && !is_rotas
            && !self.sandbox.shows(&theirs)
            && !self.host.home.starts_with(&theirs);
        is_hidden.then(|| theirs.display().to_string())
    }

    fn has_variable(&self, name: &str) -> bool {
        self.host.env.contains_key(name) && !self.sandbox.has_variable(name)
    }

    fn is_network(&self) -> bool {
        !self.sandbox.has_network()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_keeps_its_meaning() {
        for command in [
            "cargo test-all-features",
            "cargo clippy --all-targets -- -D warnings -A unused",
            "P=$(cd .. && pwd) pytest",
            "sh -c 'a && cargo test '",
        ] {
            assert!(
                thorough(command).ends_with(&format!("\n{command}\n")),
                "{}",
                thorough(command)
            );
        }
        assert!(
            thorough("a&&cargo test")
                .ends_with(&format!("{LAST_COMMAND}' && cargo test --no-fail-fast\n"))
        );
    }
}
