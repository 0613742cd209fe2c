//! Gathers what one agent job gets to see, and no more.

use super::planning::Planning;
use super::{
    Baseline, Board, Charter, HoldKind, Origin, Run, Task, TaskIndex, TaskKind, Tasks, merge_queue,
};
use crate::CommitId;
use crate::guidance::Section;
use crate::job::{AgentJob, Conversation, Job, Limits, Message, Neighbour, Work};
use crate::policy::{Paths, Policy, PolicyInputs};
use crate::prompt::{self, Assignment, Background, JobPosition, Submission};
use crate::report::{Contract, Report, Verdict};
use crate::task::gate;
use crate::text::headline;

/// For the next agent job of one task.
pub(super) struct Briefing<'a> {
    charter: &'a Charter,
    run: &'a Run,
    tasks: &'a Tasks,
    index: TaskIndex,
    task: &'a Task,
    pub policy: Policy,
}

impl<'a> Briefing<'a> {
    pub fn new(planning: &Planning<'a>, index: TaskIndex) -> Self {
        let Planning { charter, run, tasks } = *planning;
        let (task, runners) = (&tasks[index], &run.settings.runners);
        let role = charter.role(task.acting_role());
        let policy = Policy::new(&PolicyInputs {
            role,
            contract: task.acting_contract(),
            folder: &run.folder,
            files: if run.is_forecast(&task.spec) { &[] } else { &task.spec.files },
            grants: &crate::fleet::grants_on(
                runners.of(role),
                runners,
                run.settings.grants.clone(),
            ),
            granted: &task.granted,
        });
        Self { charter, run, tasks, index, task, policy }
    }

    pub fn job(self) -> AgentJob {
        let Self { charter, run, task, .. } = self;
        let (role, contract, settings) =
            (charter.role(task.acting_role()), task.acting_contract(), &run.settings);
        let is_review = task.phase().is_review();
        // Planning, leading and reviewing are about other tasks, and those get the hooks for a task's end.
        let completes_a_task =
            !is_review && task.kind == TaskKind::Work && contract != Contract::Status;
        let hooks = (charter.hooks.iter().chain(&role.hooks))
            .filter(|hook| completes_a_task || !hook.moment.ends_a_task());
        let (mut opening, onto, work, landed) = if is_review {
            (
                self.submission(),
                task.reported_work().map_or(&run.tip, |work| &work.commit),
                None,
                Vec::new(),
            )
        } else if task.kind == TaskKind::Acceptance {
            (self.whole_change(), &run.tip, None, Vec::new())
        } else {
            (self.assignment(), task.onto(run), task.work().cloned(), self.landed_since())
        };
        let (known_guidance, local_guidance) = self.local_guidance();
        if !known_guidance.is_empty() {
            opening.text += &format!("\n\n{}", prompt::local_guidance(&known_guidance));
        }
        // An acceptance runs the result, so it needs the setup of that very tree.
        let before_change = match task.work() {
            Some(work) if is_review && !task.is_at_acceptance() => Some(work.base.clone()),
            Some(_) if !is_review => Some(task.onto(run).clone()),
            _ => None,
        };
        AgentJob {
            affordable_output: u32::MAX,
            before_change,
            local_guidance,
            task: task.id().clone(),
            role: task.acting_role().to_owned(),
            model: role.model.clone().filter(|model| model != "inherit"),
            runner: settings.runners.of(role).to_owned(),
            effort: role.effort.clone(),
            contract,
            system_prompt: prompt::system(charter, role, contract, &self.policy) + &self.goal(),
            opening,
            follow_up: self.follow_up(),
            conversation: self.conversation(),
            onto: onto.clone(),
            work,
            landed,
            limits: Limits {
                turns: role.max_turns.unwrap_or(settings.max_turns),
                time: settings.job_time,
                silence: settings.silence,
                fetch_expiry: settings.fetch_expiry,
            },
            team_tools: prompt::team_tools(&JobPosition {
                role,
                contract,
                policy: &self.policy,
                is_acceptance: task.is_at_acceptance(),
                has_teammates: !is_review && self.tasks.all().len() > 1,
                leads: !is_review && charter.leads(task),
            }),
            mail: Vec::new(),
            hooks: hooks.cloned().collect(),
            run: run.id.clone(),
            brief: task.spec.brief.clone(),
            files: task.spec.files.clone(),
            cites: role.cites,
            policy: self.policy,
        }
    }

    /// The end of the system prompt. All of a role's agents in the run share it, and so its cache.
    fn goal(&self) -> String {
        let goal = &self.run.goal;
        let is_in_brief =
            self.task.phase().is_authors_turn() && self.task.spec.brief.contains(goal.text.trim());
        if goal.text.is_empty() || !is_in_brief { prompt::goal(goal) } else { String::new() }
    }

    /// The instructions about the files that the task names or has changed, and those about others.
    fn local_guidance(&self) -> (Vec<Section>, Vec<Section>) {
        let (task, contract) = (self.task, self.task.acting_contract());
        let role = self.charter.role(task.acting_role());
        let mut files = Paths::new(&self.run.folder, &task.spec.files).patterns().to_vec();
        let judged = if task.kind == TaskKind::Acceptance {
            self.tasks.all()
        } else {
            std::slice::from_ref(task)
        };
        if contract == Contract::Review {
            files.extend(judged.iter().flat_map(Task::changes).map(|change| change.path.clone()));
        }
        let all =
            self.charter.guidance.iter().filter(|it| it.is_local() && it.is_for(role, contract));
        all.cloned().partition(|section| files.iter().any(|file| section.paths.contains(file)))
    }

    fn conversation(&self) -> Conversation {
        let earlier =
            self.task.spec.continues.as_ref().and_then(|id| self.tasks.get(id)?.conversation());
        match (&self.task.agent().conversation, earlier) {
            (Some(own), _) => Conversation::Continue(own.clone()),
            (None, Some(other)) if !self.task.phase().is_review() => {
                Conversation::Fork(other.to_owned())
            }
            (None, _) => Conversation::New,
        }
    }

    fn follow_up(&self) -> Option<Message> {
        let agent = self.task.agent();
        let text = match agent.notes.as_slice() {
            [] if agent.was_interrupted => prompt::INTERRUPTED.to_owned(),
            [] => return None,
            notes => notes.join("\n\n"),
        };
        Some(Message {
            text,
            diff_from: agent.shows_diff.then(|| self.task.onto(self.run).clone()),
        })
    }

    fn assignment(&self) -> Message {
        let Self { run, task, .. } = *self;
        // A planner's summary stands once, as the plan.
        let earlier = self
            .tasks
            .before(self.index)
            .filter(|other| Some(other.id()) != task.parent.as_ref() && !other.is_dropped());
        let delegates = self.charter.delegates(task);
        let has_plan = task.parent.is_some();
        let mut checks =
            if task.can_write || task.kind == TaskKind::Plan { run.checks() } else { Vec::new() };
        let planning = Planning { charter: self.charter, run, tasks: self.tasks };
        checks.extend(self.charter.checks_of_plan(task).cloned());
        if merge_queue::inherits_checks(task) {
            checks.extend(
                merge_queue::inherited(&planning)
                    .into_iter()
                    .flat_map(|inherited| inherited.commands),
            );
        }
        let others =
            self.tasks.all().iter().filter(|other| other.id() != task.id() && !other.is_done());
        let text = Assignment {
            spec: &task.spec,
            scope: self.policy.writes.as_ref(),
            is_forecast: run.is_forecast(&task.spec),
            folder: &run.folder,
            checks,
            red_base: match &run.baseline {
                Baseline::Fixing(check) => Some(check),
                _ => None,
            },
            plan: has_plan.then(|| self.outline()),
            teammates: if has_plan || task.can_write {
                Vec::new()
            } else {
                others.take(12).map(Task::id).collect()
            },
            reports: earlier
                .filter(|other| other.report().is_some())
                .map(|other| (other.id(), other.account()))
                .collect(),
            delegates: delegates.iter().filter_map(|name| self.charter.roles.get(name)).collect(),
        };
        let mut text = text.to_string();
        if task.origin == Origin::Replan {
            let open: Vec<&Task> =
                planning.open_to(self.index).into_iter().map(|index| &self.tasks[index]).collect();
            let landed = self.tasks.all().iter().filter(|other| other.landed().is_some());
            text += &prompt::plan_so_far(&landed.collect::<Vec<_>>(), &open, &self.decisions(true));
        } else if self.follows_other_work() {
            text += &prompt::decisions(&self.decisions(true));
        }
        Message { text, diff_from: task.spec.diff.then(|| self.start_of_diff()) }
    }

    fn start_of_diff(&self) -> CommitId {
        self.run.diff_from.as_ref().unwrap_or(&self.run.base).clone()
    }

    /// Whether the task may take up work that the person has decided on under another task's id.
    fn follows_other_work(&self) -> bool {
        matches!(self.task.origin, Origin::Fix | Origin::Sync | Origin::Feedback)
            || (self.task.can_write && self.run.goal.replans > 0)
    }

    /// What the person has decided about this task and its plan, or about any task.
    fn decisions(&self, of_all: bool) -> Vec<&'a str> {
        let task = self.task;
        let counts = |other: &&Task| {
            let is_given_up = other.is_held_for(&HoldKind::Cancelled);
            (of_all && !is_given_up)
                || other.id() == task.id()
                || Some(other.id()) == task.parent.as_ref()
        };
        let all = self.tasks.all().iter().filter(counts).flat_map(|other| &other.decisions);
        all.map(String::as_str).collect()
    }

    fn background(&self) -> Background<'a> {
        let Self { run, task, .. } = *self;
        let is_acceptance = task.is_at_acceptance();
        let last = task.reviews.iter().rfind(|round| round.reviewer == task.acting_role());
        Background {
            plan: self.outline(),
            decisions: self.decisions(is_acceptance || self.follows_other_work()),
            last_round: last
                .map(|round| &round.review)
                .filter(|review| review.verdict != Verdict::Approve),
            criteria: is_acceptance.then(|| run.goal.to_answer(&run.title)),
        }
    }

    fn whole_change(&self) -> Message {
        let landed: Vec<&Task> =
            self.tasks.all().iter().filter(|task| task.landed().is_some()).collect();
        let text = prompt::whole_change(&self.background(), &self.run.checks(), &landed);
        Message { text, diff_from: Some(self.start_of_diff()) }
    }

    fn submission(&self) -> Message {
        let task = self.task;
        let text = Submission {
            spec: &task.spec,
            background: self.background(),
            has_checks: !task.own_checks.is_empty() || !self.run.checks().is_empty(),
            beyond_forecast: gate::beyond_forecast(task, self.run),
            new_tests: task.new_tests(),
            earlier_work_from: (task.is_at_acceptance() && self.run.tip != self.run.base)
                .then(|| self.start_of_diff()),
            claim: task.claim().unwrap_or_default(),
            checks: task.checks(),
            changes: task.changes(),
            set_aside: task.set_aside(),
        };
        Message {
            text: text.to_string(),
            diff_from: task.reported_work().map(|work| work.base.clone()),
        }
    }

    /// The plan that the task belongs to, without its briefs.
    fn outline(&self) -> String {
        let parent = &self.task.parent;
        let is_whole = parent.is_none()
            && (self.task.kind == TaskKind::Acceptance || self.task.origin != Origin::Plan);
        let siblings = self.tasks.all().iter().filter(|other| {
            (is_whole || other.parent == *parent)
                && !other.is_dropped()
                && !other.is_held_for(&HoldKind::Cancelled)
        });
        let replans = siblings
            .clone()
            .take_while(|_| self.run.goal.replans > 0)
            .filter(|other| other.origin == Origin::Replan && other.is_done());
        let planners = parent.iter().filter_map(|id| self.tasks.get(id)).chain(replans);
        let mut parts: Vec<String> = Vec::new();
        for planner in planners {
            if let Some(Report::Plan(plan)) = planner.report() {
                parts.push(plan.summary.trim().to_owned());
            }
        }
        parts.push(prompt::outline(
            siblings.filter(|other| other.kind == TaskKind::Work).map(|task| &task.spec),
        ));
        parts.join("\n\n")
    }

    /// The tasks that have landed since this one last took in the tip.
    fn landed_since(&self) -> Vec<Neighbour> {
        if self.task.changes().is_empty() {
            return Vec::new();
        }
        let is_later = |other: &&Task| {
            other.landed().is_some() && other.phase().done_at() > Some(self.task.based_at())
        };
        let neighbour = |other: &Task| Neighbour {
            task: other.id().clone(),
            files: other.changes().iter().map(|change| change.path.clone()).collect(),
            report: other.account(),
        };
        self.tasks.all().iter().filter(is_later).map(neighbour).collect()
    }
}

/// The board, as an agent sees it.
pub(super) fn describe(tasks: &[Task]) -> String {
    let line = |task: &Task| {
        let line = format!(
            "- {} ({}): {} {}",
            task.id(),
            task.spec.role,
            task.state,
            headline(&task.note(), 200)
        );
        line.trim_end().to_owned()
    };
    tasks.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// What an agent on a fleet is told in place of a conversation that another worker has.
pub fn recap(board: &Board, job: &Job) -> String {
    let Work::Agent(work) = &job.work else { return String::new() };
    let Some(task) = board.task(&work.task).filter(|task| task.phase().is_authors_turn()) else {
        return String::new();
    };
    let mut parts = vec![prompt::CONVERSATION_ELSEWHERE.to_owned()];
    for task in task.spec.continues.iter().filter_map(|id| board.task(id)).chain([task]) {
        parts.extend(task.claim().map(|claim| format!("Your report on {}:\n{claim}", task.id())));
    }
    if let Some(round) =
        task.reviews.last().filter(|round| round.review.verdict != Verdict::Approve)
    {
        parts.extend(
            Some(prompt::findings(&round.review))
                .filter(|findings| !task.author.notes.contains(findings)),
        );
    }
    parts.join("\n\n")
}
