//! Dependencies and queues, and the task states that follow from them. None of this is stored.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::task::Step;
use super::{Board, HoldKind, Slot, Task, TaskState};
use crate::TaskId;
use crate::event::Kind;
use crate::policy::Paths;

#[derive(Debug, Default)]
pub(super) struct Graph {
    slots: HashMap<TaskId, Slot>,
    pub dependencies: Vec<Vec<Slot>>,
    pub dependants: Vec<Vec<Slot>>,
    /// The length of the longest chain that starts at each task.
    pub ranks: Vec<u32>,
    /// The files that each task keeps others away from.
    pub locks: Vec<Paths>,
    /// Tasks that could start for the first time, best first.
    pub fresh: BTreeSet<(Reverse<u32>, Slot)>,
    /// Tasks that have started and are neither held nor done.
    pub active: BTreeSet<Slot>,
    /// How many of each task's dependencies are not done, and how many are stuck.
    pub obstacles: Vec<Obstacles>,
    /// What each task adds to the obstacles of those after it.
    shares: Vec<Obstacles>,
    /// For an active task, those that left `fresh` because it holds their files.
    locked_out: HashMap<Slot, Vec<Slot>>,
    is_locked_out: Vec<bool>,
    /// Whether any task changes files or is a planner's.
    pub needs_baseline: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Obstacles {
    pub unfinished: u32,
    stuck: u32,
}

impl Graph {
    pub fn new(tasks: &[Task], folder: &str) -> Self {
        let slots: HashMap<_, _> =
            tasks.iter().enumerate().map(|(slot, task)| (task.id().clone(), slot)).collect();
        let dependencies: Vec<Vec<Slot>> =
            tasks.iter().map(|task| task.spec.after.iter().map(|id| slots[id]).collect()).collect();
        let mut dependants = vec![Vec::new(); tasks.len()];
        for (slot, before) in dependencies.iter().enumerate() {
            before.iter().for_each(|dependency| dependants[*dependency].push(slot));
        }
        let locks =
            |task: &Task| Paths::new(folder, if task.can_write { &task.spec.files } else { &[] });
        let mut graph = Self {
            ranks: ranks(&dependencies, &dependants),
            locks: tasks.iter().map(locks).collect(),
            obstacles: vec![Obstacles::default(); tasks.len()],
            shares: vec![Obstacles::default(); tasks.len()],
            is_locked_out: vec![false; tasks.len()],
            needs_baseline: tasks
                .iter()
                .any(|task| task.can_write || task.contract == crate::report::Contract::Plan),
            slots,
            dependencies,
            dependants,
            ..Self::default()
        };
        tasks.iter().enumerate().for_each(|(slot, task)| graph.enqueue(slot, task));
        graph
    }

    pub fn slot(&self, id: &str) -> Option<Slot> {
        self.slots.get(id).copied()
    }

    /// For an id that came from the board itself.
    pub fn expect(&self, id: &str) -> Slot {
        self.slots[id]
    }

    /// Keeps a fresh task out of the scheduler's way for as long as `holder` is active.
    pub fn lock_out(&mut self, slot: Slot, holder: Slot) {
        if self.fresh.remove(&self.key(slot)) {
            self.is_locked_out[slot] = true;
            self.locked_out.entry(holder).or_default().push(slot);
        }
    }

    fn key(&self, slot: Slot) -> (Reverse<u32>, Slot) {
        (Reverse(self.ranks[slot]), slot)
    }

    fn count_obstacles(&mut self, slot: Slot, task: &Task) {
        let unfinished = (task.step != Step::Done).into();
        let new = Obstacles { unfinished, stuck: is_stuck(task).into() };
        let old = std::mem::replace(&mut self.shares[slot], new);
        for later in if new == old { &[][..] } else { &self.dependants[slot] } {
            let all = &mut self.obstacles[*later];
            all.unfinished = all.unfinished + new.unfinished - old.unfinished;
            all.stuck = all.stuck + new.stuck - old.stuck;
        }
    }

    fn enqueue(&mut self, slot: Slot, task: &Task) {
        self.count_obstacles(slot, task);
        let key = self.key(slot);
        self.fresh.remove(&key);
        self.is_locked_out[slot] = false;
        self.active.remove(&slot);
        if task.step == Step::Done {
            // Compiled globs are large, and it keeps nobody away any more.
            self.locks[slot] = Paths::default();
        }
        if !task.has_started && task.state == TaskState::Ready {
            self.fresh.insert(key);
        } else if task.has_started
            && task.hold.is_none()
            && task.step != Step::Done
            && !task.is_waiting
        {
            self.active.insert(slot);
            return;
        }
        for other in self.locked_out.remove(&slot).unwrap_or_default() {
            if std::mem::take(&mut self.is_locked_out[other]) {
                self.fresh.insert(self.key(other));
            }
        }
    }
}

/// Works back from the tasks that nothing depends on.
fn ranks(dependencies: &[Vec<Slot>], dependants: &[Vec<Slot>]) -> Vec<u32> {
    let mut ranks = vec![1; dependants.len()];
    let mut unranked: Vec<usize> = dependants.iter().map(Vec::len).collect();
    let mut known: Vec<Slot> = (0..ranks.len()).filter(|slot| unranked[*slot] == 0).collect();
    while let Some(slot) = known.pop() {
        for &before in &dependencies[slot] {
            ranks[before] = ranks[before].max(ranks[slot] + 1);
            unranked[before] -= 1;
            if unranked[before] == 0 {
                known.push(before);
            }
        }
    }
    ranks
}

impl Board {
    /// Brings the task's state up to date, and then those of the tasks after it.
    pub(super) fn settle(&mut self, slot: Slot) {
        let mut pending = vec![slot];
        while let Some(slot) = pending.pop() {
            let (state, reason) = self.state_of(slot);
            let task = &self.tasks[slot];
            if (state, &reason) != (task.state, &task.reason) {
                let is_calm = |state| {
                    use TaskState::{Checking, Landing, Ready, Reviewing, Running};
                    matches!(state, Ready | Running | Checking | Reviewing | Landing)
                };
                if !(is_calm(state) && is_calm(task.state)) {
                    pending.extend(&self.graph.dependants[slot]);
                }
                let task = self.edit(slot);
                (task.state, task.reason) = (state, reason.clone());
                self.emit(slot, Kind::Task { state, reason });
                if state == TaskState::Done {
                    self.remember_report(slot);
                }
                if state == TaskState::Done || is_stuck(&self.tasks[slot]) {
                    self.announce(slot);
                }
            }
            self.graph.enqueue(slot, &self.tasks[slot]);
        }
    }

    /// Follows any change to the set of tasks or to their dependencies.
    pub(super) fn regraph(&mut self, changed: impl IntoIterator<Item = Slot>) {
        self.graph = Graph::new(&self.tasks, &self.run.folder);
        for slot in changed {
            self.edit(slot);
            self.settle(slot);
        }
    }

    fn state_of(&self, slot: Slot) -> (TaskState, Option<String>) {
        let task = &self.tasks[slot];
        if let Some(hold) = &task.hold {
            return (hold.kind.state(), Some(hold.reason.clone()));
        }
        if !task.has_started {
            let mut before = self.graph.dependencies[slot].iter().map(|slot| &self.tasks[*slot]);
            let Obstacles { unfinished, stuck } = self.graph.obstacles[slot];
            return match (stuck > 0).then(|| before.find(|task| is_stuck(task))).flatten() {
                Some(stuck) => {
                    let why = match stuck.state {
                        TaskState::NeedsYou => "needs you",
                        TaskState::Failed => "failed",
                        TaskState::Cancelled => "was cancelled",
                        _ => "is blocked",
                    };
                    (TaskState::Blocked, Some(format!("comes after `{}`, which {why}", stuck.id())))
                }
                None if unfinished == 0 => (TaskState::Ready, None),
                None => (TaskState::Waiting, None),
            };
        }
        let state = match task.step {
            Step::Done => TaskState::Done,
            _ if task.is_waiting => TaskState::Waiting,
            _ if task.job.is_none() && self.is_suspended() => {
                return (TaskState::Paused, self.run.reason.clone());
            }
            Step::Build if task.job.is_some() => TaskState::Running,
            Step::Build => TaskState::Ready,
            Step::Check => TaskState::Checking,
            Step::Review => TaskState::Reviewing,
            Step::Land => TaskState::Landing,
        };
        (state, task.job.and_then(|job| self.run.stranded.get(&job)).cloned())
    }
}

/// A task that only waits for a yes leaves those after it waiting.
pub(super) fn is_stuck(task: &Task) -> bool {
    use HoldKind::{Cancelled, Dispute, Failed, NoChange, Trouble};
    task.state == TaskState::Blocked
        || task.hold.as_ref().is_some_and(|hold| {
            matches!(hold.kind, Dispute | Trouble | Failed | NoChange | Cancelled)
        })
}
