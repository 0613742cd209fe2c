//! A stuck task of a planner's plan goes back to the planner, before it goes to the person.
//!
//! The planner is asked once nothing else can move. So it sees every task that is stuck, and no
//! task changes under it.

use std::collections::HashSet;

use super::planning::Planning;
use super::{Board, HoldKind, Origin, Task, TaskIndex, TaskKind};
use crate::plan::TaskSpec;
use crate::plan::depth::Depth;
use crate::policy::Paths;
use crate::report::{Contract, Proposal};
use crate::task::Phase;
use crate::task::gate::{self, Next};
use crate::text::{headline, some_of};
use crate::{Problem, TaskId, prompt};

const MAX_REPLANS: u32 = 2;

fn is_replanning(task: &Task) -> bool {
    task.hold().is_some_and(|hold| matches!(hold.kind, HoldKind::Replanning(_)))
}

impl Planning<'_> {
    /// Whether a task that is about to be held in this way goes to its planner.
    pub fn may_replan(&self, index: TaskIndex, kind: &HoldKind) -> bool {
        let task = &self.tasks[index];
        let planner = task.parent.as_ref().and_then(|id| self.tasks.get(id));
        matches!(
            kind,
            HoldKind::Blocked | HoldKind::Trouble | HoldKind::Dispute | HoldKind::NoChange
        ) && task.kind == TaskKind::Work
            && planner.is_some_and(|planner| planner.kind == TaskKind::Plan)
            && self.run.goal.replans < MAX_REPLANS
    }

    /// The tasks that this replan may change or drop. None for any other task.
    pub fn open_to(&self, replan: TaskIndex) -> Vec<TaskIndex> {
        if self.tasks[replan].origin != Origin::Replan {
            return Vec::new();
        }
        let is_open = |task: &Task| {
            let has_not_begun = task.hold().is_none() && *task.phase() == Phase::NotStarted;
            task.parent == self.tasks[replan].parent
                && task.kind == TaskKind::Work
                && (has_not_begun || is_replanning(task))
        };
        self.tasks.indices().filter(|index| is_open(&self.tasks[*index])).collect()
    }

    pub fn check_same_roles(&self, replan: TaskIndex, specs: &[TaskSpec]) -> Result<(), Problem> {
        let has_changed =
            |old: &&TaskSpec| specs.iter().any(|new| new.id == old.id && new.role != old.role);
        match self.open_to(replan).iter().map(|index| &self.tasks[*index].spec).find(has_changed) {
            Some(old) => Err(Problem::new(format!("`{}` is a task for {}", old.id, old.role))
                .hint("for another role, use a new id")),
            None => Ok(()),
        }
    }

    /// Whether a replan has a file or a role that the plan which the person saw lacks.
    pub fn widens(&self, replan: TaskIndex, plan: &Proposal) -> bool {
        let parent = &self.tasks[replan].parent;
        let planned =
            self.tasks.all().iter().filter(|it| it.parent == *parent && it.kind == TaskKind::Work);
        let old: Vec<&Task> = planned.collect();
        let writers = || old.iter().filter(|task| task.can_write).map(|task| &task.spec);
        let is_known = |file: &String| {
            let file = file.trim_start_matches("./");
            // A hidden folder may hold CI definitions or hooks, which only a listing allows.
            if file.starts_with('.') || gate::is_automation(self.run, file) {
                return writers().any(|spec| gate::lists(spec, "", file));
            }
            writers().any(|spec| {
                spec.files.is_empty() || Paths::new("", &spec.files).contains_or_locks(file)
            })
        };
        let is_within = |spec: &TaskSpec| {
            let mut of_role = old.iter().filter(|task| task.spec.role == spec.role);
            of_role.any(|task| !spec.files.is_empty() || task.spec.files.is_empty())
                && spec.files.iter().all(is_known)
        };
        !plan.tasks.iter().all(is_within)
    }
}

impl Board {
    /// Returns whether any task has changed.
    pub(super) fn start_replan(&mut self) -> bool {
        let Some(stuck) = self.tasks().iter().find(|task| is_replanning(task)) else {
            return false;
        };
        if self.tasks().iter().any(|task| task.origin == Origin::Replan && !task.is_done()) {
            return false;
        }
        let planner = stuck.parent.as_ref().and_then(|id| self.tasks.get(id));
        let Some(planner) = planner.filter(|_| self.run.goal.replans < MAX_REPLANS) else {
            self.leave_to_person(None);
            return true;
        };
        let spec = TaskSpec {
            role: planner.spec.role.clone(),
            report: Some(Contract::Plan),
            ..TaskSpec::new(self.planning().free_id("replan", &[]), prompt::REPLAN_BRIEF)
        };
        let mut task = self.planning().new_task(spec, Depth::Check);
        task.origin = Origin::Replan;
        task.parent = Some(planner.id().clone());
        task.nesting = planner.nesting;
        self.run.goal.replans += 1;
        self.tasks.add(vec![task]);
        true
    }

    /// The stuck tasks wait for the person after all. `replan` has come to nothing, for this reason.
    pub(super) fn leave_to_person(&mut self, replan: Option<(TaskIndex, String)>) {
        if let Some((index, why)) = replan {
            self.notice(format!("the planner has found no way on: {}", headline(&why, 400)));
            self.tasks.edit(index).drop_from_plan();
        }
        for index in self.tasks.indices() {
            if is_replanning(&self.tasks[index]) {
                self.tasks.edit(index).end_replanning();
            }
        }
    }

    /// Makes the remaining work what `plan` says.
    pub(super) fn apply_replan(&mut self, replan: TaskIndex, plan: &Proposal) {
        let open = self.planning().open_to(replan);
        let (_, mut tasks) = self.planning().proposed(replan, plan);
        let is_listed =
            |index: &TaskIndex| plan.tasks.iter().any(|it| it.id == *self.tasks[*index].id());
        let (listed, dropped): (Vec<TaskIndex>, Vec<TaskIndex>) =
            open.iter().copied().partition(is_listed);
        let dropped_tasks: Vec<&Task> = dropped.iter().map(|index| &self.tasks[*index]).collect();
        let keeps_gate = keep_gate(&dropped_tasks, &mut tasks);
        // Only an acceptance can tell that the goal is met without the dropped tasks.
        let will_be_judged = self.run.tip != self.run.base && self.planning().has_acceptance();
        if !keeps_gate || (tasks.is_empty() && !will_be_judged) {
            return self.leave_to_person(Some((replan, plan.summary.clone())));
        }
        let mut news = format!("the rest is planned again: {}", headline(&plan.summary, 300));
        if !dropped.is_empty() {
            news += &format!(" (dropped: {})", some_of(dropped_tasks.iter().map(|task| task.id())));
        }
        let is_fixing = open.iter().any(|index| self.tasks[*index].origin == Origin::Fix);

        // Whatever waited for the old tasks waits for the new ones.
        let ids: Vec<TaskId> = tasks.iter().map(|task| task.id().clone()).collect();
        let waiting = open.iter().flat_map(|index| self.tasks.graph[*index].dependants.clone());
        for later in waiting.filter(|later| !open.contains(later)).collect::<Vec<_>>() {
            let after = &mut self.tasks.edit(later).spec.after;
            after.retain(|id| !ids.contains(id));
            after.extend(ids.clone());
        }
        for index in dropped {
            self.tasks.edit(index).drop_from_plan();
        }
        for index in listed {
            let old = self.tasks.edit(index);
            let Some(new) = tasks.extract_if(.., |new| new.id() == old.id()).next() else {
                continue;
            };
            if is_replanning(old) || new.spec != old.spec || new.own_checks != old.own_checks {
                old.rebrief(new);
            }
        }
        if is_fixing {
            tasks.iter_mut().for_each(|task| task.origin = Origin::Fix);
        }
        self.notice(news);
        self.run.add_plan_checks(&plan.check);
        self.run.goal.add_criteria(&self.run.title, plan.criteria.iter().cloned());
        self.tasks.add(tasks);
        self.advance(replan, Next::Done);
    }
}

/// A replan cannot lower the gate. So the new tasks get the reviewers and approvals of the dropped
/// ones, and the last of them gets their checks. False if no task is left to pass those checks.
fn keep_gate(dropped: &[&Task], tasks: &mut [Task]) -> bool {
    tasks.iter_mut().filter(|task| task.can_write).for_each(|task| keep_approvals(dropped, task));
    let mut checks: Vec<String> = dropped.iter().flat_map(|task| task.own_checks.clone()).collect();
    checks.retain(|check| tasks.iter().all(|task| !task.own_checks.contains(check)));
    if checks.is_empty() {
        return true;
    }
    let awaited: HashSet<TaskId> = tasks.iter().flat_map(|task| task.spec.after.clone()).collect();
    let mut last_ones: Vec<&mut Task> =
        tasks.iter_mut().filter(|task| !awaited.contains(task.id())).collect();
    last_ones.sort_by_key(|task| task.can_write);
    let Some(last) = last_ones.pop() else { return false };
    last.spec.after.extend(last_ones.iter().map(|task| task.id().clone()));
    last.own_checks.extend(checks);
    true
}

/// Gives `task` the reviewers of the `earlier` ones, and their need for the person's approval.
pub(super) fn keep_approvals(earlier: &[&Task], task: &mut Task) {
    for old in earlier {
        task.spec.approve |= old.spec.approve;
        for role in &old.reviewers {
            if !task.reviewers.contains(role) {
                task.reviewers.push(role.clone());
            }
        }
    }
}
