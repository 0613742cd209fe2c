//! What the `setup` role is told.

use crate::board::Run;
use crate::job::CheckRun;
use crate::text::fenced;

pub(crate) const TESTS_NOTHING: &str = "Your checks ran no test, or still passed after Rota had broken the \
    project's source files. Report commands that build and test the code, or no checks if there are none.";

pub(crate) fn setup_brief(run: &Run, failed: Option<&CheckRun>) -> String {
    let mut brief = "Find the commands that set this project up and check it.".to_owned();
    if let Some(setup) = run.setup().filter(|setup| !setup.is_empty()) {
        let whose = if run.settings.setup.is_some() {
            "The person's setup, which stays,"
        } else {
            "Rota's guess at the setup"
        };
        brief += &format!("\n{whose} is `{setup}`.");
    }
    for check in run.project_checks() {
        let whose = if run.settings.check.is_some() {
            "The person's check, which stays,"
        } else {
            "Rota's guess at a check"
        };
        brief += &format!("\n{whose} is `{}`.", check.command);
    }
    match failed {
        Some(run) => {
            brief
                + &format!(
                    "\n\n`{}` fails before any change:\n{}",
                    run.command,
                    fenced("", &run.output)
                )
        }
        None => {
            brief
                + "\n\nThe project seems to have tests, and Rota has found nothing that runs them."
        }
    }
}

pub(crate) fn failed_trial(run: &CheckRun) -> String {
    format!(
        "In a fresh checkout, `{}` fails. Find the cause, then report again.\n{}",
        run.command,
        fenced("", &run.output)
    )
}
