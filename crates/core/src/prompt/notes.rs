//! What an agent is told after its first message.

use crate::Problem;
use crate::job::{CheckResult, CheckRun, Neighbour};
use crate::policy::{Access, Scope};
use crate::report::Review;
use crate::text::{fenced, some_of};

pub const FAILED_EDIT: &str =
    "an edit in the same reply failed. Look at its result, then report again.";

pub const DETACHED: &str = "The person has left this conversation, and may have changed files. Carry on from the files as they now are, and report.";

pub const INTERRUPTED: &str = "Your last job was cut short. Your files are as you left them; a call with no result may not have run. Carry on.";
pub(crate) const CONVERSATION_ELSEWHERE: &str = "You have worked on this before, in a conversation that is not at hand. The \
     files are as they were last saved, so look at them before you go on.";
pub const REMINDER: &str =
    "You stopped without a report. Call `report` now; until then, nothing that you did counts.";
pub const EMPTY_ANSWER: &str = "Your last message was empty. Write your report now, as a message.";
pub(crate) const NO_DIFF: &str = "You reported done, but no file has changed. Make the change, or report `blocked` with the reason.";
pub(crate) const REREAD: &str = "Nobody else will review this. Read your diff below as a stranger would, against your brief: \
     what is missing, wrong or untested? Fix what you find, then report again.";
pub(crate) const CONFLICT: &str = "Your change conflicts with work that landed meanwhile.";
pub(crate) const EARLIER_WORK: &str = "Your checkout has the work that was done under an earlier brief; `git diff HEAD` shows it. Keep what serves this one.";

pub(crate) fn failed_check(run: &CheckRun) -> String {
    if run.result == CheckResult::MadeFlaky {
        return format!(
            "With your change, the check `{}` sometimes fails and sometimes passes. Without it, it did not fail this way. \
             Find what depends on timing, order or chance, fix that, then report again. The run that failed:\n{}",
            run.command,
            fenced("", &run.output)
        );
    }
    format!(
        "The check `{}` failed, with your change merged into the latest work, which your checkout now has. \
         Fix the cause, then report again.\n{}",
        run.command,
        fenced("", &run.output)
    )
}

pub(crate) fn findings(review: &Review) -> String {
    format!(
        "The reviewer asks for changes. Fix what is required, or say in your report why it is wrong; then report again.\n\n{review}"
    )
}

pub(crate) fn fix_brief(review: &Review, comment: Option<&str>) -> String {
    let comment =
        comment.map(|comment| format!("\n\n{}", self::comment(comment))).unwrap_or_default();
    format!(
        "A review of the whole change asks for these fixes. Make the required ones, meet each unmet criterion, and run the result to see that it works.\n\n{review}{comment}"
    )
}

pub(crate) fn strayed(paths: &[&str], scope: &Scope) -> String {
    format!(
        "You changed files outside your task, so none of your work can land: {}. You may change: {scope}. \
         If the task needs those changes, keep them and call request_access. Undo only those that it does not need, then report again.",
        some_of(paths)
    )
}

pub(crate) fn hazards(hazards: &[String]) -> String {
    format!(
        "Your change adds what seldom belongs in a repository: {}. Take it out: use a placeholder for a secret, \
         and delete a file that a build made. If the task needs it as it is, say why; the person is then asked. Report again.",
        hazards.join("; ")
    )
}

pub(crate) fn power_cut(damaged: &[String]) -> String {
    let mut text = "The machine went down during your last job, so your latest edits may be missing, and a report does not count. \
         Compare your files with what you meant to write, finish the task, and report."
        .to_owned();
    if !damaged.is_empty() {
        text += &format!(
            " These were damaged, and are back as they were before that job: {}.",
            damaged.join(", ")
        );
    }
    text
}

pub(crate) fn unresolved(paths: &[String]) -> String {
    format!(
        "Conflict markers remain in {}. Resolve them, keeping the intent of both sides, then report again.",
        some_of(paths)
    )
}

/// For an agent whose earlier work did not merge cleanly into its checkout.
pub fn conflicts(
    files: &[String],
    details: &str,
    own_commit: &str,
    landed: &[Neighbour],
) -> String {
    let mut text = format!(
        "Your checkout now has the latest work merged with yours, with conflicts in {}. In each marked block \
         the landed side comes first and yours second. Where a file has no markers, compare \
         `git show HEAD:PATH` with `git show {own_commit}:PATH`. Keep the intent of both sides, then report again.\n{}",
        some_of(files),
        fenced("", details)
    );
    for other in landed.iter().filter(|other| other.files.iter().any(|file| files.contains(file))) {
        text.push_str(&format!(
            "\n\n## Report of the task {}, which landed first\n\n{}",
            other.task, other.report
        ));
    }
    text
}

pub fn refused_hosts<'a>(hosts: impl IntoIterator<Item = &'a String>) -> String {
    format!(
        "Rota's sandbox refused a connection to {}. If the task cannot be done without it, call request_access \
         with the access `network` and that `host`. A person grants it with `hosts` in Rota's config.",
        some_of(hosts)
    )
}

pub fn closed_tmp(temp: &std::path::Path) -> String {
    format!(
        "/tmp is closed here, so use $TMPDIR, which is {}. Other jobs share this machine's ports, so pick one that is free.",
        temp.display()
    )
}

/// `state` is what keeps the files from being all of the work.
pub fn unsettled_repository(state: &str) -> String {
    format!(
        "Only the files in your checkout land, and your repository {state}. Bring what belongs to the task into those files \
         (`git stash pop`, `git bisect reset`, `git switch -`), then report again."
    )
}

pub fn failed_setup(command: &str, output: &str) -> String {
    format!("The project's setup, `{command}`, failed in your checkout:\n{}", fenced("", output))
}

/// `rest` is the file with the whole diff, if `diff` is only its start.
pub(crate) fn stalled(how: &str) -> String {
    format!("Your last job was stopped because it {how}. Take another approach.")
}

pub(crate) fn stale_plan(problem: &Problem) -> String {
    format!("Your plan no longer fits the run: {}. Report a new one.", problem.with_hint())
}

pub(crate) fn comment(text: &str) -> String {
    format!(
        "The person has read your work and sends it back. Act on this, then report again:\n\n{text}"
    )
}

pub(crate) fn granted(access: &Access) -> String {
    format!("The person has given you {access}. Carry on.")
}

pub(crate) fn denied(access: &Access, comment: Option<&str>) -> String {
    let comment = comment.map(|comment| format!(" They say: {comment}")).unwrap_or_default();
    format!(
        "The person has refused you {access}. Do without it, or report that you cannot.{comment}"
    )
}

/// Each line is quoted, so no text can pose as the frame, or as another sender. `None` is the person.
pub(crate) fn letter(id: &str, from: Option<&str>, text: &str) -> String {
    let sender = from.map_or("the person".to_owned(), |name| format!("`{name}`, an agent"));
    let lines = text.split(['\n', '\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}']);
    let quoted: String = lines
        .map(|line| format!("\n> {}", line.replace("</system-reminder", "<\\/system-reminder")))
        .collect();
    format!("Mail from {sender}, {id}{quoted}")
}

/// The goal of a run that mends what another has found.
pub fn goal_of_fix(subject: &str, report: &str, more: Option<&str>) -> String {
    let more = more.map(|more| format!("\n\n{more}")).unwrap_or_default();
    format!(
        "Fix what was found in: {subject}{more}\n\nConfirm each required finding or named cause below, fix it, and add a test for it.\n\n{report}"
    )
}

pub(crate) fn sync_brief(branch: &str, subjects: &str, landed: &[&crate::board::Task]) -> String {
    let own: String = landed
        .iter()
        .map(|task| format!("\n- {}", crate::text::headline(&task.first_summary(), 300)))
        .collect();
    format!(
        "`{branch}` has moved on, and this run's work does not merge with it or fails its checks. `HEAD` is that branch, and the \
         staged changes are the run's work. Make the two fit, keep the intent of both, and change nothing else. Leave `commit` out \
         of your report.\n\nThe run's work:{own}\n\nNew on `{branch}`, which `git log -p` shows in full:\n{}",
        fenced("", subjects)
    )
}

pub const OUTGROWN: &str = "Your conversation outgrew the model's context, so it starts again here. Your files are as you left them, and `git diff HEAD` shows your work so far.";

pub(crate) fn left_out(paths: &[&str]) -> String {
    format!(
        "Git ignores or refuses {}, so that cannot land. If the work needs it, move it or change `.gitignore`. If it was only for trying things out, delete it. Then report again.",
        crate::text::some_of(paths)
    )
}

pub fn false_citations(faults: &[String]) -> String {
    format!(
        "Rota checked what you cite, and found: {}. Correct or drop these, then report again; what remains is marked unverified.",
        faults.join("; ")
    )
}

pub const WORKING_DIRECTORY: &str = "Primary working directory: ";
pub const CUT_OFF: &str = "Your last reply was cut off at the limit on its length, so none of its calls was run. Do it in smaller steps.";
pub const CALL_INTERRUPTED: &str = "The job was cut short, so this call may or may not have run.";
pub const SUMMARIZE: &str = "This conversation is about to be replaced by your summary of it; only your brief stays. Make no call. Write down \
     what you have done and learned, the files that matter, what you were last told, and what is left to do.";

pub fn working_directory(folder: &std::path::Path) -> String {
    format!("{WORKING_DIRECTORY}{}", folder.display())
}

pub fn summary(text: &str) -> String {
    format!("Your own summary of the work so far:\n\n{text}\n\nCarry on.")
}

pub fn file(path: &str, text: &str) -> String {
    format!("\n\n{path}, already read:\n{}", crate::text::fenced("", text))
}
