//! A new supervisor takes a run over.

use super::{Baseline, Board};
use crate::config::Settings;
use crate::event::Kind;
use crate::job::{Outcome, Recovered};
use crate::prompt;
use crate::task::Lift;
use crate::text::some_of;

/// What may change when a run goes on.
#[derive(Clone, Debug, Default)]
pub struct Resume {
    pub budget: Option<f64>,
    pub daily_budget: Option<f64>,
    pub jobs: Option<usize>,
    pub check: Option<String>,
    pub fleet: Option<String>,
    pub approves_plans: bool,
    pub fixes_base: bool,
    /// The config as it now is, for a run whose base is red: nothing has been built on the old one.
    pub reread: Option<Settings>,
}

impl Resume {
    pub fn apply(&self, settings: &mut Settings) {
        if let Some(new) = self.reread.clone() {
            settings.check = new.check.or(settings.check.take());
            settings.setup = new.setup.or(settings.setup.take());
            settings.grants = new.grants;
            settings.pre_commit = new.pre_commit;
            settings.check_time = new.check_time;
        }
        settings.budget = self.budget.unwrap_or(settings.budget);
        settings.daily_budget = self.daily_budget.unwrap_or(settings.daily_budget);
        settings.jobs = self.jobs.unwrap_or(settings.jobs);
        settings.check = self.check.clone().map(|check| vec![check]).or(settings.check.take());
        settings.fleet = self.fleet.clone().or(settings.fleet.take());
    }
}

impl Board {
    pub fn recover(&mut self, recovered: Recovered) {
        let Recovered { task, job, mut snapshot, damaged } = recovered;
        let Some(index) = self.tasks.position(&task) else { return };
        let task = &self.tasks[index];
        // A snapshot that the job made itself is on the disk, and so is better than its worktree.
        if !task.phase().is_authors_turn() || task.based_at() >= job {
            return;
        }
        // The job may have died before it had put back what was set aside earlier.
        for aside in task.set_aside() {
            if !snapshot.set_aside.contains(aside) {
                snapshot.set_aside.push(aside.clone());
            }
        }
        self.save(index, job, snapshot);
        let Some(damaged) = damaged else { return };
        let author = &mut self.tasks.edit(index).author;
        author.report = None;
        author.notes.push(prompt::power_cut(&damaged));
        if !damaged.is_empty() {
            let text = format!(
                "the machine went down before {} reached the disk; its agent is told",
                some_of(damaged)
            );
            self.emit(index, Kind::Notice { text });
        }
    }

    /// The jobs that were out are over. Their work must have been [recovered](Self::recover).
    pub fn resume(&mut self, resume: Resume) {
        for job in self.run.jobs.ids() {
            self.finish(job, Outcome::Interrupted);
        }
        let run = &mut self.run;
        run.halt = None;
        run.backoffs.clear();
        run.approves_plans |= resume.approves_plans;
        run.fixes_base |= resume.fixes_base;
        resume.apply(&mut run.settings);
        if matches!(run.baseline, Baseline::Red(_)) {
            run.baseline = Baseline::Unchecked;
        }
        if let Some(landing) = run.jobs.unfinished_landing.take() {
            self.land(landing);
        }
        for index in self.tasks.indices() {
            let task = &self.tasks[index];
            if task.hold().is_none() && task.agent().has_handed_in() {
                self.take_what_was_handed_in(index);
            } else if task.is_lifted_by(Lift::Resume)
                || (resume.budget.is_some() && task.is_lifted_by(Lift::ResumeWithBudget))
            {
                self.tasks.edit(index).release();
            } else if self.run.approves_plans && task.is_lifted_by(Lift::ResumeWithYes) {
                self.tasks.edit(index).release();
                self.offer_plan(index);
            }
        }
        self.settle();
    }
}
