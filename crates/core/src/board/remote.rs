//! What the board keeps about jobs that are out with a fleet.

use super::run::Flight;
use super::task::{Step, Talk};
use super::{Board, Slot};
use crate::JobId;
use crate::event::Kind;
use crate::job::{Job, Work};
use crate::report::Verdict;

impl Board {
    /// Each job that is out, with the number of the last message that was taken from its worker.
    pub fn jobs_out(&self) -> Vec<(JobId, u32)> {
        let heard = |job| self.run.heard.get(job).copied().unwrap_or_default();
        self.run.flights.keys().map(|job| (*job, heard(job))).collect()
    }

    /// Stored with the message's effect, so that none counts twice after a crash.
    pub fn hear(&mut self, job: JobId, number: u32) {
        if self.run.flights.contains_key(&job) {
            self.run.heard.insert(job, number);
        }
    }

    /// Records why no worker takes the job, or that this is no longer so.
    pub fn strand(&mut self, job: JobId, why: Option<String>) {
        match why.filter(|_| self.run.flights.contains_key(&job)) {
            Some(why) => {
                self.remark(job, why.clone());
                self.run.stranded.insert(job, why)
            }
            None => self.run.stranded.remove(&job),
        };
        self.slots_of(job).into_iter().for_each(|slot| self.settle(slot));
    }

    /// Puts something on record about the job's tasks.
    pub fn remark(&mut self, job: JobId, text: String) {
        let slot = self.slots_of(job).first().copied();
        self.emit(slot, Kind::Notice { text });
    }

    /// The job's last files never arrived, so its report is about work that the board lacks.
    pub fn forget_report(&mut self, job: JobId) {
        for slot in self.slots_of(job) {
            let task = self.edit(slot);
            if task.can_write && task.step == Step::Build {
                task.author = Talk { report: None, doubt: None, ..task.author.clone() };
            }
        }
    }

    /// What an agent is told in place of a conversation that another worker has.
    pub fn recap(&self, job: &Job) -> String {
        let Work::Agent(work) = &job.work else { return String::new() };
        let Some(task) = self.task(&work.task).filter(|task| task.step == Step::Build) else {
            return String::new();
        };
        let predecessor = task.spec.continues.as_ref().and_then(|id| self.task(id));
        let reports = predecessor
            .into_iter()
            .chain([task])
            .filter_map(|task| Some(format!("Your report on {}:\n{}", task.id(), task.claim()?)));
        let review = (task.reviews.last().map(|round| &round.review))
            .filter(|review| review.verdict != Verdict::Approve)
            .map(crate::prompt::findings)
            .filter(|findings| !task.author.notes.contains(findings));
        let start = "You have worked on this before, in a conversation that is not at hand. The \
                     files are as they were last saved, so look at them before you go on.";
        [start.to_owned()].into_iter().chain(reports).chain(review).collect::<Vec<_>>().join("\n\n")
    }

    fn slots_of(&self, job: JobId) -> Vec<Slot> {
        match self.run.flights.get(&job) {
            Some(Flight::Agent { task, .. } | Flight::Parked { task }) => {
                vec![self.graph.expect(task)]
            }
            Some(Flight::Check { tasks, .. }) => {
                tasks.iter().map(|task| self.graph.expect(task)).collect()
            }
            _ => Vec::new(),
        }
    }
}
