//! Gathers what one agent job gets to see, and no more.

use super::task::{Step, Talk};
use super::{Baseline, Board, Slot, Task};
use crate::hooks::Moment;
use crate::job::{AgentJob, Conversation, Limits, Message, Neighbour};
use crate::policy::{Policy, PolicyInputs};
use crate::prompt::{self, Assignment, JobPosition, Submission};
use crate::report::{Contract, Report};

impl Board {
    /// The policy for the task's next or current agent job.
    pub(super) fn policy(&self, slot: Slot) -> Policy {
        let task = &self.tasks[slot];
        let (runners, grants) = (&self.run.settings.runners, self.run.settings.grants.clone());
        let runner = runners.of(self.role(task.acting_role()));
        let grants = crate::fleet::grants_on(runner, runners, grants);
        Policy::new(&PolicyInputs {
            role: self.role(task.acting_role()),
            contract: task.acting_contract(),
            folder: &self.run.folder,
            files: &task.spec.files,
            grants: &grants,
            granted: &task.granted,
        })
    }

    pub(super) fn agent_job(&self, slot: Slot) -> AgentJob {
        let task = &self.tasks[slot];
        let role = self.role(task.acting_role());
        let (policy, contract) = (self.policy(slot), task.acting_contract());
        let is_review = task.step == Step::Review;
        let talk = if is_review { &task.reviewer } else { &task.author };
        let reviewed = task.work.as_ref().filter(|_| is_review);
        let settings = &self.run.settings;
        // Planning, leading and reviewing are about other tasks, which have the hooks.
        let completes_a_task = !(is_review
            || task.is_whole_review
            || matches!(contract, Contract::Plan | Contract::Status));
        AgentJob {
            task: task.id().clone(),
            role: task.acting_role().to_owned(),
            model: role.model.clone().filter(|model| model != "inherit"),
            runner: settings.runners.of(role).to_owned(),
            effort: role.effort.clone(),
            contract,
            system_prompt: prompt::system(&self.charter, role, contract, &policy),
            opening: if is_review { self.submission(slot) } else { self.assignment(slot, &policy) },
            follow_up: self.follow_up(talk),
            conversation: match (&talk.conversation, self.predecessor(task).filter(|_| !is_review))
            {
                (Some(own), _) => Conversation::Continue(own.clone()),
                (None, Some(other)) => Conversation::Fork(other.clone()),
                (None, None) => Conversation::New,
            },
            onto: reviewed.map_or(&self.run.tip, |work| &work.commit).clone(),
            work: task.work.clone().filter(|_| !is_review),
            landed: if is_review { Vec::new() } else { self.landed_since(task) },
            limits: Limits {
                turns: role.max_turns.unwrap_or(settings.max_turns),
                time: settings.job_time,
                silence: settings.silence,
                fetch_expiry: settings.fetch_expiry,
            },
            team_tools: prompt::team_tools(&JobPosition {
                role,
                contract,
                policy: &policy,
                has_teammates: !is_review && self.tasks.len() > 1,
                leads: !is_review && self.leads(slot),
            }),
            mail: Vec::new(),
            hooks: self
                .charter
                .hooks
                .iter()
                .chain(&role.hooks)
                .filter(|hook| {
                    completes_a_task
                        || !matches!(hook.moment, Moment::TaskCompleted | Moment::TeammateIdle)
                })
                .cloned()
                .collect(),
            run: self.run.id.clone(),
            brief: task.spec.brief.clone(),
            files: task.spec.files.clone(),
            cites: role.cites,
            policy,
        }
    }

    fn predecessor(&self, task: &Task) -> Option<&String> {
        self.task(task.spec.continues.as_ref()?)?.author.conversation.as_ref()
    }

    fn follow_up(&self, talk: &Talk) -> Option<Message> {
        let interrupted =
            (talk.was_interrupted && talk.notes.is_empty()).then_some(prompt::INTERRUPTED);
        let parts: Vec<&str> =
            interrupted.into_iter().chain(talk.notes.iter().map(String::as_str)).collect();
        let diff_from = talk.shows_diff.then(|| self.run.tip.clone());
        (!parts.is_empty()).then(|| Message { text: parts.join("\n\n"), diff_from })
    }

    fn assignment(&self, slot: Slot, policy: &Policy) -> Message {
        let task = &self.tasks[slot];
        // A planner's summary stands once, as the plan.
        let earlier = self.graph.dependencies[slot].iter().map(|slot| &self.tasks[*slot]);
        let earlier = earlier.filter(|other| Some(other.id()) != task.parent.as_ref());
        let delegates = self.delegates(slot);
        let has_plan = task.parent.is_some() || task.is_whole_review;
        let text = Assignment {
            spec: &task.spec,
            scope: policy.writes.as_ref(),
            folder: &self.run.folder,
            checks: (self
                .run
                .checks()
                .into_iter()
                .filter(|_| task.can_write || task.contract == Contract::Plan))
            .chain(task.spec.check.clone())
            .collect(),
            red_base: match &self.run.baseline {
                Baseline::Fixing(run) => Some(run),
                _ => None,
            },
            plan: has_plan.then(|| self.outline(task)),
            teammates: self
                .tasks
                .iter()
                .filter(|other| other.id() != task.id() && other.step != Step::Done)
                .take(if has_plan || task.can_write { 0 } else { 12 })
                .map(Task::id)
                .collect(),
            reports: earlier.filter_map(|other| Some((other.id(), other.claim()?))).collect(),
            delegates: delegates.iter().filter_map(|name| self.charter.roles.get(name)).collect(),
        };
        Message {
            text: text.to_string(),
            diff_from: (task.is_whole_review || task.spec.diff)
                .then(|| self.run.diff_from.as_ref().unwrap_or(&self.run.base).clone()),
        }
    }

    fn submission(&self, slot: Slot) -> Message {
        let task = &self.tasks[slot];
        let text = Submission {
            spec: &task.spec,
            plan: self.outline(task),
            claim: task.claim().unwrap_or_default(),
            checks: &task.checks,
            changes: task.changes(),
            set_aside: task.set_aside(),
        };
        Message {
            text: text.to_string(),
            diff_from: task.work.as_ref().map(|work| work.base.clone()),
        }
    }

    /// The plan that the task belongs to, without its briefs.
    fn outline(&self, task: &Task) -> String {
        match task.parent.as_ref().and_then(|id| self.task(id)?.report.as_ref()) {
            Some(plan @ Report::Plan(_)) => plan.to_string(),
            _ => prompt::outline(
                self.tasks
                    .iter()
                    .filter(|other| other.parent == task.parent)
                    .map(|task| &task.spec),
            ),
        }
    }

    /// The tasks that have landed changes to this task's files since it last took in the tip.
    fn landed_since(&self, task: &Task) -> Vec<Neighbour> {
        if task.changes().is_empty() {
            return Vec::new();
        }
        let landed = self
            .tasks
            .iter()
            .filter(|other| other.landed.is_some() && other.ticket > task.based_at);
        let neighbour = |other: &Task| Neighbour {
            task: other.id().clone(),
            files: other.changes().iter().map(|change| change.path.clone()).collect(),
            report: other.claim().unwrap_or_default(),
        };
        landed.map(neighbour).collect()
    }
}
