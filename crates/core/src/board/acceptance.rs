//! The last step of a run: a fresh reviewer holds all that has landed against the goal.

use serde::{Deserialize, Serialize};

use super::planning::Planning;
use super::{Baseline, Board, HoldKind, Origin, Task, TaskIndex, TaskKind, replan};
use crate::plan::TaskSpec;
use crate::plan::depth::Depth;
use crate::policy::Access;
use crate::prompt;
use crate::report::{Contract, Review, Verdict};
use crate::role::{BUILDER, REVIEWER};
use crate::task::gate::Next;
use crate::text::headline;

/// How often an acceptance is done again after its fixes.
const MAX_FIXES: u32 = 2;

/// What a run is for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Goal {
    /// In the person's own words. A written plan has none.
    pub text: String,
    /// What must be observably true in the end.
    pub criteria: Vec<String>,
    /// The run is of a kind that ends with an acceptance, whether or not it has criteria.
    pub wants_acceptance: bool,
    /// How often a planner has been asked to plan the rest again.
    pub replans: u32,
    /// The issue that the goal comes from.
    pub issue: Option<crate::forge::IssueLink>,
}

impl Goal {
    pub(super) fn add_criteria(&mut self, title: &str, criteria: impl Iterator<Item = String>) {
        for criterion in criteria {
            self.criteria = self.to_answer(title);
            if !self.criteria.contains(&criterion) {
                self.criteria.push(criterion);
            }
        }
    }

    /// What an acceptance answers. With no criteria, the goal is the criterion.
    pub fn to_answer(&self, title: &str) -> Vec<String> {
        match (self.criteria.is_empty(), self.text.is_empty()) {
            (false, _) => self.criteria.clone(),
            (true, false) => vec![headline(&self.text, 200)],
            (true, true) => vec![format!("The plan `{title}` is carried out.")],
        }
    }
}

impl Planning<'_> {
    pub fn has_acceptance(&self) -> bool {
        let goal = &self.run.goal;
        match self.run.depth {
            Some(Depth::Check | Depth::SelfReview) => false,
            Some(Depth::Full) => true,
            Some(Depth::Independent) | None => goal.wants_acceptance || !goal.criteria.is_empty(),
        }
    }

    /// The tasks that change files, and that no acceptance has seen.
    fn unjudged(&self) -> Vec<&Task> {
        let all = self.tasks.all();
        let judges = all.iter().enumerate().filter(|(_, task)| task.acceptance().is_some());
        let last =
            judges.filter_map(|(position, task)| Some((task.phase().done_at()?, position))).max();
        let is_judged = |position: usize, task: &Task| {
            last.is_some_and(|(order, judge)| {
                // A task's own review cannot have seen one that was added meanwhile.
                let may_have_seen = position <= judge || all[judge].kind == TaskKind::Acceptance;
                may_have_seen && task.phase().done_at().is_some_and(|own| own <= order)
            })
        };
        let writes =
            |task: &Task| if task.is_settled() { task.landed().is_some() } else { task.can_write };
        let open = all.iter().enumerate().filter(|(position, task)| {
            writes(task) && task.origin != Origin::Sync && !is_judged(*position, task)
        });
        open.map(|(_, task)| task).collect()
    }

    /// Whether this review of a task is the acceptance too, since there is nothing else to judge.
    pub fn is_acceptance(&self, index: TaskIndex, reviewer: &str) -> bool {
        let task = &self.tasks[index];
        self.has_acceptance()
            && task.reviewers.last().is_some_and(|last| last == reviewer)
            && self.tasks.all().iter().all(|other| other.is_settled() || other.id() == task.id())
            && matches!(self.unjudged()[..], [only] if only.id() == task.id())
    }

    /// The result cannot be run without the servers that its authors needed.
    fn granted_hosts(&self) -> Vec<Access> {
        let landed = self.tasks.all().iter().filter(|task| task.landed().is_some());
        landed
            .flat_map(|task| &task.granted)
            .filter(|it| matches!(it, Access::Host(_)))
            .cloned()
            .collect()
    }

    fn acceptance(&self) -> Option<Task> {
        let all = self.tasks.all();
        if !self.has_acceptance()
            || !all.iter().all(Task::is_settled)
            || matches!(self.run.baseline, Baseline::Fixing(_))
        {
            return None;
        }
        let after: Vec<_> = self.unjudged().iter().map(|task| task.id().clone()).collect();
        if after.is_empty() {
            return None;
        }
        let spec = TaskSpec {
            role: REVIEWER.to_owned(),
            after,
            report: Some(Contract::Review),
            ..TaskSpec::new(self.free_id("acceptance", &[]), prompt::ACCEPTANCE_BRIEF)
        };
        let mut task = self.new_task(spec, Depth::Check);
        task.kind = TaskKind::Acceptance;
        task.granted = self.granted_hosts();
        let planner =
            all.iter().rfind(|it| it.kind == TaskKind::Plan && it.origin != Origin::Replan);
        task.parent = planner.map(|planner| planner.id().clone());
        Some(task)
    }

    /// The task that mends what an acceptance has found. It may go where the run's tasks could.
    fn fix_for(&self, index: TaskIndex, comment: Option<&str>) -> Option<Task> {
        let review = &self.tasks[index];
        let writers: Vec<&Task> =
            self.tasks.all().iter().filter(|task| task.landed().is_some()).collect();
        let mut files: Vec<String> =
            writers.iter().flat_map(|task| task.spec.files.clone()).collect();
        files.sort();
        files.dedup();
        let is_forecast = writers.iter().any(|task| task.spec.is_forecast);
        let is_fenced =
            |task: &&Task| !task.spec.files.is_empty() && !self.run.is_forecast(&task.spec);
        let spec = TaskSpec {
            role: writers.last().map_or(BUILDER, |task| &task.spec.role).to_owned(),
            files: if is_forecast && !self.run.settings.strict_files
                || writers.iter().all(is_fenced)
            {
                files
            } else {
                Vec::new()
            },
            is_forecast,
            ..TaskSpec::new(
                self.free_id("fix", &[]),
                prompt::fix_brief(&review.reviews.last()?.review, comment),
            )
        };
        let mut fix = self.new_task(spec, Depth::Check);
        let needs_reviewer = !fix.reviewers.is_empty();
        // It may rewrite what those tasks wrote, so it answers to whoever they did.
        replan::keep_approvals(&writers, &mut fix);
        // The next acceptance stands in for the ordinary reviewer.
        fix.reviewers.retain(|role| role != REVIEWER || needs_reviewer);
        fix.granted = self.granted_hosts();
        fix.origin = Origin::Fix;
        fix.parent = review.parent.clone();
        fix.nesting = review.nesting;
        fix.decisions.extend(comment.map(str::to_owned));
        Some(fix)
    }
}

impl Board {
    /// Returns whether it was due.
    pub(super) fn add_acceptance(&mut self) -> bool {
        self.planning().acceptance().map(|task| self.tasks.add(vec![task])).is_some()
    }

    pub(super) fn take_acceptance(&mut self, index: TaskIndex, review: Review) {
        self.record_review(index, REVIEWER, &review);
        if review.verdict == Verdict::Approve {
            return self.advance(index, Next::Done);
        }
        let task = self.tasks.edit(index);
        task.strikes.reviews += 1;
        if task.strikes.reviews <= MAX_FIXES {
            return self.add_fix(index, None);
        }
        let summary = headline(&review.summary, 200);
        self.hold(
            index,
            HoldKind::Unmet,
            format!("after {MAX_FIXES} fixes, the goal is still unmet: {summary}"),
        );
    }

    /// Adds a task for the findings of an acceptance, which is then done again.
    pub(super) fn add_fix(&mut self, index: TaskIndex, comment: Option<&str>) {
        let Some(fix) = self.planning().fix_for(index, comment) else { return };
        let review = self.tasks.edit(index);
        // What the plan had missed must be answered for, like all that it had named.
        let missed = review.acceptance().into_iter().flat_map(Review::required);
        self.run.goal.add_criteria(
            &self.run.title,
            missed.map(|it| format!("This is mended: {}", headline(&it.text, 200))),
        );
        review.spec.after.push(fix.id().clone());
        review.restart();
        self.tasks.add(vec![fix]);
    }
}
