//! Dependencies between tasks, and the scheduler's queues. None of this is stored.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::ops::Bound::{Excluded, Unbounded};

use super::TaskIndex;
use crate::policy::Paths;
use crate::task::{Phase, Task, TaskKind, TaskState};
use crate::{TaskId, shared_files};

/// Sorts the task with the longest chain after it first.
pub(super) type Priority = (Reverse<u32>, TaskIndex);

#[derive(Debug, Default)]
pub(super) struct Graph {
    pub indices: HashMap<TaskId, TaskIndex>,
    nodes: Vec<Node>,
    /// Tasks that could start for the first time.
    fresh: BTreeSet<Priority>,
    /// Tasks that have started, and are not held, asleep or done.
    pub active: BTreeSet<TaskIndex>,
    /// Whether any task changes files or is a planner's.
    pub needs_baseline: bool,
}

#[derive(Debug, Default)]
pub(super) struct Node {
    pub dependencies: Vec<TaskIndex>,
    pub dependants: Vec<TaskIndex>,
    /// The length of the longest chain that starts here.
    pub rank: u32,
    /// The files that it keeps other tasks away from.
    pub locks: Paths,
    /// How many of its dependencies are not done, and how many are stuck.
    pub obstacles: Obstacles,
    /// What it adds to the obstacles of its dependants.
    share: Obstacles,
    /// The tasks that left `fresh` because this one holds their files.
    locks_out: Vec<TaskIndex>,
    is_locked_out: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Obstacles {
    pub unfinished: u32,
    pub stuck: u32,
}

impl std::ops::Index<TaskIndex> for Graph {
    type Output = Node;

    fn index(&self, index: TaskIndex) -> &Node {
        &self.nodes[index.0]
    }
}

impl Graph {
    pub fn new(tasks: &[Task], folder: &str) -> Self {
        let indexed = || (0..).map(TaskIndex).zip(tasks);
        let mut graph = Self {
            indices: indexed().map(|(index, task)| (task.id().clone(), index)).collect(),
            nodes: tasks.iter().map(|_| Node { rank: 1, ..Node::default() }).collect(),
            needs_baseline: tasks.iter().any(|task| task.can_write || task.kind == TaskKind::Plan),
            ..Self::default()
        };
        for (index, task) in indexed() {
            for id in &task.spec.after {
                let before = graph.indices[id];
                graph.nodes[index.0].dependencies.push(before);
                graph.nodes[before.0].dependants.push(index);
            }
            if task.can_write {
                graph.nodes[index.0].locks =
                    Paths::new(folder, &shared_files::exclusive(&task.spec.files));
            }
        }
        graph.rank();
        for (index, task) in indexed() {
            graph.update(index, task);
        }
        graph
    }

    /// Works back from the tasks that nothing depends on.
    fn rank(&mut self) {
        let mut unranked: Vec<usize> =
            self.nodes.iter().map(|node| node.dependants.len()).collect();
        let mut known: Vec<usize> =
            (0..unranked.len()).filter(|node| unranked[*node] == 0).collect();
        while let Some(node) = known.pop() {
            for TaskIndex(before) in self.nodes[node].dependencies.clone() {
                self.nodes[before].rank = self.nodes[before].rank.max(self.nodes[node].rank + 1);
                unranked[before] -= 1;
                if unranked[before] == 0 {
                    known.push(before);
                }
            }
        }
    }

    pub fn priority(&self, index: TaskIndex) -> Priority {
        (Reverse(self[index].rank), index)
    }

    pub fn next_fresh(&self, after: Option<Priority>) -> Option<Priority> {
        self.fresh.range((after.map_or(Unbounded, Excluded), Unbounded)).next().copied()
    }

    pub fn has_work(&self) -> bool {
        !(self.active.is_empty() && self.fresh.is_empty())
    }

    /// Keeps a fresh task out of the scheduler's way for as long as `holder` is active.
    pub fn lock_out(&mut self, index: TaskIndex, holder: TaskIndex) {
        if self.fresh.remove(&self.priority(index)) {
            self.nodes[index.0].is_locked_out = true;
            self.nodes[holder.0].locks_out.push(index);
        }
    }

    /// Puts the task in the queue that it now belongs in, and counts it as an obstacle or not.
    pub fn update(&mut self, index: TaskIndex, task: &Task) {
        let new = Obstacles { unfinished: (!task.is_done()).into(), stuck: task.is_stuck().into() };
        let old = std::mem::replace(&mut self.nodes[index.0].share, new);
        if new != old {
            for later in self[index].dependants.clone() {
                let all = &mut self.nodes[later.0].obstacles;
                all.unfinished = all.unfinished + new.unfinished - old.unfinished;
                all.stuck = all.stuck + new.stuck - old.stuck;
            }
        }
        self.fresh.remove(&self.priority(index));
        self.active.remove(&index);
        self.nodes[index.0].is_locked_out = false;
        match task.phase() {
            Phase::NotStarted if task.state == TaskState::Ready => {
                self.fresh.insert(self.priority(index));
            }
            // Compiled globs are large, and a finished task keeps nobody away.
            Phase::Done { .. } | Phase::Dropped => self.nodes[index.0].locks = Paths::default(),
            Phase::NotStarted | Phase::WaitingForMail => {}
            _ if task.hold().is_some() => {}
            _ => {
                self.active.insert(index);
                return;
            }
        }
        for other in std::mem::take(&mut self.nodes[index.0].locks_out) {
            if std::mem::take(&mut self.nodes[other.0].is_locked_out) {
                self.fresh.insert(self.priority(other));
            }
        }
    }
}
