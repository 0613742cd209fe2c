//! Decides which agents start.

use std::collections::{BTreeSet, HashMap};

use super::briefing::Briefing;
use super::conclusion::Conclusion;
use super::jobs::Purpose;
use super::{Baseline, Board, Cap, HoldKind, RunState, TaskIndex, Tasks};
use crate::event::Kind;
use crate::job::Work;
use crate::task::Phase;

impl Board {
    /// Starts all that can start, and works out the run's state.
    pub fn schedule(&mut self) {
        let mut cap = None;
        if self.run.halt.is_none() && !self.is_exclusive_running() {
            self.start_checks();
            cap = self.start_agents();
        }
        self.settle();
        self.conclude(Conclusion::new(&self.tasks, &self.budget(), cap));
    }

    /// Stands in for [`schedule`](Self::schedule) after commands that no supervisor was there to take.
    pub fn idle(&mut self) {
        if !self.run.jobs.is_empty() {
            return;
        }
        let can_go_on = self.tasks.graph.has_work()
            && self.run.halt.is_none()
            && !matches!(self.run.baseline, Baseline::Red(_));
        if can_go_on {
            let paused = Conclusion::because(RunState::Paused, "it can go on with `rota resume`");
            self.conclude(Conclusion { wakes_at: self.run.wakes_at, ..paused });
        } else {
            self.conclude(Conclusion::new(&self.tasks, &self.budget(), None));
        }
    }

    fn conclude(&mut self, conclusion: Conclusion) {
        let Conclusion { state, reason, waits_on, wakes_at, reached_cap } = conclusion;
        self.run.waits_on = waits_on;
        self.run.wakes_at = wakes_at;
        self.run.reached_cap = reached_cap;
        if (state, &reason) != (self.run.state, &self.run.reason) {
            self.run.state = state;
            self.run.reason = reason.clone();
            self.tasks.unsettle_active();
            self.settle();
            self.emit(None, Kind::Run { state, reason });
        }
    }

    fn is_exclusive_running(&self) -> bool {
        self.run.jobs.roles().any(|role| self.charter.role(role).exclusive)
    }

    /// Returns the cap that kept the next agent from starting, if that is what did.
    fn start_agents(&mut self) -> Option<Cap> {
        // Work that has begun goes first: it holds locks, and its conversation is still cached.
        let needs_agent = self
            .tasks
            .active()
            .filter(|(_, task)| task.job().is_none() && task.phase().queue_place().is_none());
        let mut begun: BTreeSet<_> =
            needs_agent.map(|(index, _)| self.tasks.graph.priority(index)).collect();
        let (heirs, mut last_fresh) = (ranks_of_heirs(&self.tasks), None);
        loop {
            let running = self.run.jobs.roles().count();
            if running >= self.run.settings.jobs || self.is_exclusive_running() {
                return None;
            }
            let index = match begun.pop_first() {
                Some((_, index)) => index,
                None => {
                    last_fresh = self.tasks.graph.next_fresh(last_fresh);
                    let (_, index) = last_fresh?;
                    let reserved =
                        heirs.iter().filter(|rank| **rank > self.tasks.graph[index].rank).count();
                    if running + reserved >= self.run.settings.jobs {
                        return None;
                    }
                    index
                }
            };
            let task = &self.tasks[index];
            // Planning needs nothing of the base, and building needs its setup.
            let awaits_baseline = match self.run.baseline {
                Baseline::Green | Baseline::Fixing(_) => false,
                Baseline::Unchecked => task.can_write && !self.pace.is_base_set_up,
                Baseline::Red(_) => true,
            };
            if awaits_baseline || self.budget().wait_of(task).is_some() {
                continue;
            }
            if let Some(holder) = lock_holder(&self.tasks, index) {
                self.tasks.graph.lock_out(index, holder);
            } else if self.charter.role(task.acting_role()).exclusive && !self.run.jobs.is_empty() {
                return None;
            } else if let Some(reason) = self.budget().task_shortfall(task) {
                self.hold(index, HoldKind::OverBudget, reason);
            } else if let Some(cap) = self.budget().cap_for(task) {
                return Some(cap);
            } else {
                self.start_agent(index);
            }
            self.settle();
        }
    }

    fn start_agent(&mut self, index: TaskIndex) {
        let mut work = Briefing::new(&self.planning(), index).job();
        work.affordable_output = self.budget().affordable_output(&self.tasks[index]);
        if self.tasks[index].phase().is_authors_turn() {
            work.mail = self.tasks.edit(index).inbox.hand_over_all(&self.run.id);
        }
        let role = self.charter.role(&work.role);
        // An ACP agent goes by its own settings.
        let is_acp = self.run.settings.runners.agent(&work.runner).is_ok();
        let model = if is_acp { None } else { work.model.clone() };
        let started = Kind::Started { role: role.name.clone(), source: role.source.clone(), model };
        let purpose = Purpose::Agent { task: work.task.clone(), role: work.role.clone() };
        self.launch(purpose, Work::Agent(Box::new(work)));
        self.settle();
        self.emit(index, started);
    }
}

/// An heir is the best task that one which is landing holds back, if only landings hold it back.
/// A place is kept free for it, since it will be ready in a moment.
fn ranks_of_heirs(tasks: &Tasks) -> Vec<u32> {
    let graph = &tasks.graph;
    let landing = || {
        tasks
            .active()
            .filter(|(_, task)| task.phase().is_landing())
            .map(|(index, _)| &graph[index].dependants)
    };
    let mut landings: HashMap<TaskIndex, u32> = HashMap::new();
    for later in landing().flatten() {
        *landings.entry(*later).or_default() += 1;
    }
    let is_next = |later: &&TaskIndex| landings[*later] == graph[**later].obstacles.unfinished;
    let heirs: BTreeSet<&TaskIndex> = landing()
        .filter_map(|later| later.iter().filter(is_next).max_by_key(|heir| graph[**heir].rank))
        .collect();
    heirs.into_iter().map(|heir| graph[*heir].rank).collect()
}

/// A task keeps its files from its start until it lands or is held. Two that have both started,
/// which a hold can bring about, take turns.
fn lock_holder(tasks: &Tasks, index: TaskIndex) -> Option<TaskIndex> {
    let phase = tasks[index].phase();
    if !phase.is_authors_turn() {
        return None;
    }
    let mut others = tasks.active().filter(|(other, task)| {
        let is_writing = *task.phase() == Phase::Building && task.job().is_some();
        *other != index && (*phase == Phase::NotStarted || is_writing)
    });
    others
        .find(|(other, _)| tasks.graph[index].locks.overlaps(&tasks.graph[*other].locks))
        .map(|(other, _)| other)
}
