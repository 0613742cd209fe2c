//! The jobs that are out with workers. Each is stored before it starts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{CommitId, JobId, TaskId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobsOut {
    out: BTreeMap<JobId, JobOut>,
    /// Its job was cut off, and may have moved the branch. It must be finished before any other.
    pub(super) unfinished_landing: Option<Landing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct JobOut {
    purpose: Purpose,
    /// On a fleet, the number of the last message that was taken from its worker.
    heard: u32,
    /// Why no worker of the fleet takes it.
    stranded: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Purpose {
    Agent {
        task: TaskId,
        role: String,
    },
    Base,
    Check {
        tasks: Vec<TaskId>,
        is_landing: bool,
    },
    /// It runs beside the reviews of its tasks, and does not hold them.
    EarlyCheck {
        tasks: Vec<TaskId>,
    },
    /// A batch waits for the tasks close behind it.
    Wait,
    Land(Landing),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Landing {
    pub old: CommitId,
    pub commits: Vec<(TaskId, CommitId)>,
}

/// What the fleet has to say about a job, beside the job's own signals.
#[derive(Debug, PartialEq, Eq)]
pub enum RemoteNews {
    /// The number of its worker's message. It is stored with that message's effect, so that no
    /// message counts twice after a crash.
    Heard(u32),
    /// Why no worker takes the job, or that one now does.
    Stranded(Option<String>),
    /// For the record.
    Remark(String),
    /// Its last files never arrived, so its report is about work that the board lacks.
    Unsaved,
}

impl JobsOut {
    pub fn is_empty(&self) -> bool {
        self.out.is_empty()
    }

    /// Whether the branch may be ahead of what the board knows.
    pub fn is_landing(&self) -> bool {
        self.unfinished_landing.is_some()
            || self.count(|purpose| matches!(purpose, Purpose::Land(_))) > 0
    }

    /// Each job, with the number of the last message that was taken from its worker.
    pub fn heard(&self) -> Vec<(JobId, u32)> {
        self.out.iter().map(|(id, job)| (*id, job.heard)).collect()
    }

    pub(super) fn ids(&self) -> Vec<JobId> {
        self.out.keys().copied().collect()
    }

    pub(super) fn begin(&mut self, id: JobId, purpose: Purpose) {
        self.out.insert(id, JobOut { purpose, heard: 0, stranded: None });
    }

    pub(super) fn end(&mut self, id: JobId) -> Option<Purpose> {
        Some(self.out.remove(&id)?.purpose)
    }

    pub(super) fn purpose(&self, id: JobId) -> Option<&Purpose> {
        Some(&self.out.get(&id)?.purpose)
    }

    pub(super) fn count(&self, is_counted: impl Fn(&Purpose) -> bool) -> usize {
        self.out.values().filter(|job| is_counted(&job.purpose)).count()
    }

    /// The role of each running agent.
    pub(super) fn roles(&self) -> impl Iterator<Item = &str> {
        self.out.values().filter_map(|job| match &job.purpose {
            Purpose::Agent { role, .. } => Some(role.as_str()),
            _ => None,
        })
    }

    pub(super) fn tasks_of(&self, id: JobId) -> Vec<TaskId> {
        match self.purpose(id) {
            Some(Purpose::Agent { task, .. }) => vec![task.clone()],
            Some(Purpose::Check { tasks, .. }) => tasks.clone(),
            Some(Purpose::Land(landing)) => {
                landing.commits.iter().map(|(task, _)| task.clone()).collect()
            }
            Some(Purpose::Base | Purpose::EarlyCheck { .. } | Purpose::Wait) | None => Vec::new(),
        }
    }

    pub(super) fn note(&mut self, id: JobId, news: &RemoteNews) {
        match (self.out.get_mut(&id), news) {
            (Some(job), RemoteNews::Heard(number)) => job.heard = *number,
            (Some(job), RemoteNews::Stranded(why)) => job.stranded = why.clone(),
            _ => {}
        }
    }

    /// Why no worker takes this job, or with `None`, any job.
    pub(super) fn stranded(&self, id: Option<JobId>) -> Option<String> {
        match id {
            Some(id) => self.out.get(&id)?.stranded.clone(),
            None => self.out.values().find_map(|job| job.stranded.clone()),
        }
    }
}
