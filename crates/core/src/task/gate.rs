//! Decides what a task's reported work must pass next. Nothing here changes the task.

use std::sync::LazyLock;

use super::{Approver, Origin, Reread, Task, TaskKind};
use crate::board::Run;
use crate::job::FileChange;
use crate::plan::TaskSpec;
use crate::policy::{Paths, Scope};
use crate::prompt;
use crate::report::Contract;
use crate::shared_files;
use crate::text::some_of;

/// CI definitions and git hooks.
const AUTOMATION_PATHS: [&str; 18] = [
    ".github/workflows",
    ".github/actions",
    ".gitlab-ci.yml",
    ".gitlab/ci",
    ".circleci",
    ".buildkite",
    ".{forgejo,gitea}/workflows",
    ".woodpecker*",
    ".ci",
    "{.travis,.drone,.cirrus,.appveyor,appveyor}.yml",
    "{azure,bitbucket}-pipelines.y*ml",
    "Jenkinsfile",
    "**/.husky",
    "**/.githooks",
    "**/.pre-commit-config.y*ml",
    "**/*lefthook*.y*ml",
    "**/.lefthook",
    ".overcommit.yml",
];

/// Why a task goes back to its author.
pub(crate) struct Setback {
    pub kind: SetbackKind,
    /// For the person.
    pub why: String,
    /// For the author.
    pub note: String,
}

pub(crate) enum SetbackKind {
    Check,
    Review,
    Conflict,
    Stray,
    Hazard,
}

pub(crate) enum Next {
    Author(Setback),
    /// The person has written to the author, and work is not done until that is read.
    ReadMail,
    NoChange,
    Reread,
    Check,
    Review(String),
    /// With the reason why a person must approve.
    Person(String),
    AddPlan,
    Land,
    Done,
}

/// Audits the diff: whatever made a change, it must be one that `scope` allows.
pub(crate) fn after_report(task: &Task, run: &Run, scope: &Scope) -> Next {
    let work = task.reported_work().cloned().unwrap_or_default();
    let is_allowed = |change: &&FileChange| {
        if change.is_gone {
            scope.allows_deleting(&change.path)
        } else {
            scope.allows(&change.path)
        }
    };
    let strays: Vec<&str> = work
        .changes
        .iter()
        .filter(|change| !is_allowed(change))
        .map(|change| change.path.as_str())
        .collect();
    // A stash is kept too, but its author has been told of that before its report.
    let kept = work.set_aside.iter().filter(|aside| aside.is_left_out && aside.copy.is_some());
    let ignored: Vec<&str> =
        kept.map(|aside| aside.path.as_str()).filter(|path| *path != ".git").collect();
    let back = |kind, why, note| Next::Author(Setback { kind, why, note });
    if task.inbox.has_persons_mail() {
        Next::ReadMail
    } else if !strays.is_empty() {
        let why = format!("it changed files outside its paths: {}", some_of(&strays));
        back(SetbackKind::Stray, why, prompt::strayed(&strays, scope))
    } else if !work.unresolved.is_empty() {
        let why = format!("conflict markers remain in {}", some_of(&work.unresolved));
        back(SetbackKind::Conflict, why, prompt::unresolved(&work.unresolved))
    } else if !work.hazards.is_empty() && task.strikes.hazards == 0 {
        back(SetbackKind::Hazard, work.hazards.join("; "), prompt::hazards(&work.hazards))
    } else if !ignored.is_empty() && task.spec.is_forecast && task.strikes.hazards == 0 {
        let why = format!("git cannot take {}", some_of(&ignored));
        back(SetbackKind::Hazard, why, prompt::left_out(&ignored))
    } else if work.changes.is_empty()
        && task.contract == Contract::Change
        && !work.set_aside.iter().any(|aside| aside.is_left_out)
    {
        Next::NoChange
    } else if task.reread == Reread::Due {
        Next::Reread
    } else if is_checked_first(task, run) {
        Next::Check
    } else {
        after_check(task, run)
    }
}

/// A check comes first so that nobody reviews a red change. With nobody to wait for, the check at
/// landing is the only one.
fn is_checked_first(task: &Task, run: &Run) -> bool {
    if task.changes().is_empty() {
        return !task.own_checks.is_empty();
    }
    // The first task of a new project brings the files that its checks are found from.
    let may_bring_checks = run.detects_check()
        && task.changes().iter().any(|it| it.is_new && shared_files::is_manifest(&it.path));
    let has_checks = !task.own_checks.is_empty() || !run.checks().is_empty() || may_bring_checks;
    has_checks && (!task.reviewers.is_empty() || reason_to_ask(task, run).is_some())
}

/// For work that has passed its first check, or has just been approved.
pub(crate) fn after_check(task: &Task, run: &Run) -> Next {
    if task.inbox.has_persons_mail() {
        return Next::ReadMail;
    }
    // The person's approval overrules the reviewers.
    if !task.is_approved_by(&Approver::Person) {
        let has_approved = |role: &&String| task.is_approved_by(&Approver::Role(role.to_string()));
        if let Some(role) = task.reviewers.iter().find(|role| !has_approved(role)) {
            return Next::Review(role.clone());
        }
        if task.kind != TaskKind::Plan
            && let Some(reason) = reason_to_ask(task, run)
        {
            return Next::Person(reason);
        }
    }
    if task.kind == TaskKind::Plan {
        Next::AddPlan
    } else if task.changes().is_empty() {
        Next::Done
    } else {
        Next::Land
    }
}

/// Why a person must approve the task's result.
pub(crate) fn reason_to_ask(task: &Task, run: &Run) -> Option<String> {
    let candidate = task.candidate.as_ref()?;
    let mut reasons: Vec<String> = candidate.doubt.iter().cloned().collect();
    if let Some(work) = &candidate.work {
        let paths = work.changes.iter().map(|change| &change.path);
        let protected = run.protected();
        let is_protected =
            |path: &&String| protected.contains(path) || is_unlisted_automation(task, run, path);
        let touched = some_of(paths.filter(is_protected));
        if !touched.is_empty() {
            reasons.push(format!("it changes protected files: {touched}"));
        }
        reasons.extend(work.hazards.iter().cloned());
        let left_out = work.set_aside.iter().filter(|aside| aside.is_left_out);
        reasons.extend(left_out.map(|aside| aside.note.clone()));
    }
    if reasons.is_empty() && task.spec.approve {
        reasons.push("its result is ready for your approval".to_owned());
    }
    (!reasons.is_empty()).then(|| reasons.join("; "))
}

/// Whether an agent's task changes what runs by itself, with the person's rights, and its plan did
/// not say so.
fn is_unlisted_automation(task: &Task, run: &Run, path: &str) -> bool {
    // Others' words have shaped such work, and it may be pushed with nobody looking.
    let is_on_others_word =
        matches!(task.origin, Origin::Feedback | Origin::Sync) || run.goal.issue.is_some();
    let is_unlisted = task.spec.is_forecast && !lists(&task.spec, &run.folder, path);
    is_automation(run, path) && (is_on_others_word || is_unlisted)
}

pub(crate) fn is_automation(run: &Run, path: &str) -> bool {
    static KNOWN: LazyLock<Paths> =
        LazyLock::new(|| Paths::new("", &AUTOMATION_PATHS.map(str::to_owned)));
    KNOWN.contains(path) || Paths::new("", run.hooks_folder.as_slice()).contains(path)
}

/// Whether the task's `files` name `path` or its folder. A pattern such as `**` names nothing.
pub(crate) fn lists(spec: &TaskSpec, folder: &str, path: &str) -> bool {
    let mut listed = spec.files.clone();
    listed.retain(|pattern| {
        !pattern.trim_start_matches(['.', '/']).is_empty() && !pattern.starts_with('*')
    });
    Paths::new(folder, &listed).contains(path)
}

/// The changed files that an agent's plan did not foresee.
pub(crate) fn beyond_forecast<'a>(task: &'a Task, run: &Run) -> Vec<&'a str> {
    if !run.is_forecast(&task.spec) || task.spec.files.is_empty() {
        return Vec::new();
    }
    let forecast = Paths::new(&run.folder, &task.spec.files);
    let paths = task.changes().iter().map(|change| change.path.as_str());
    paths.filter(|path| !forecast.contains_or_locks(path)).collect()
}

/// Whether it has no reviewer, and the person has not chosen that.
pub(crate) fn may_get_a_reviewer(task: &Task, run: &Run) -> bool {
    task.reviewers.is_empty() && task.spec.review.is_none() && run.depth.is_none()
}

/// Whether the task needs a reviewer that the plan's size did not call for: it changes more than
/// was foreseen, no check gates it, or a path that the plan counted as one file is a folder.
pub(crate) fn lacks_a_reviewer(task: &Task, run: &Run) -> bool {
    if task.reviewers.is_empty()
        && (task.origin == Origin::Sync || !beyond_forecast(task, run).is_empty())
    {
        return true;
    }
    if !may_get_a_reviewer(task, run) {
        return false;
    }
    let named = Paths::new(&run.folder, &task.spec.files);
    let is_below = |path: &String| named.contains(path) && !named.patterns().contains(path);
    task.changes().iter().any(|change| is_below(&change.path) || !run.has_gating_check())
}
