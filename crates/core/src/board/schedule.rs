//! Decides which agents start.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::run::Flight;
use super::task::Step;
use super::{Baseline, Board, Slot};
use crate::JobId;
use crate::event::Kind;
use crate::job::{AgentJob, Job, Site, Work};

impl Board {
    /// Starts all that can start, and works out the run's state.
    pub fn schedule(&mut self) {
        let mut shortfall = None;
        if self.run.halt.is_none() {
            self.start_checks();
            if self.wait().is_none() {
                shortfall = self.start_agents();
            }
        }
        self.conclude(shortfall);
    }

    /// Returns why the next agent cannot be paid for, if that is what stopped it.
    fn start_agents(&mut self) -> Option<String> {
        // Work that has begun goes first: it holds locks, and its conversation is still cached.
        let mut begun: Vec<Slot> = self.graph.active.iter().copied().collect();
        begun.retain(|slot| {
            let task = &self.tasks[*slot];
            task.job.is_none() && matches!(task.step, Step::Build | Step::Review)
        });
        begun.sort_by_key(|slot| (Reverse(self.graph.ranks[*slot]), *slot));
        let mut begun = begun.into_iter();
        let mut passed = None;
        let heirs = self.ranks_of_heirs();

        loop {
            let running = self.agents().count();
            if running >= self.run.settings.jobs
                || self.agents().any(|(_, role)| self.role(role).exclusive)
            {
                return None;
            }
            let slot = match begun.next() {
                Some(slot) => slot,
                None => {
                    use std::ops::Bound::{Excluded, Unbounded};
                    let key = *self
                        .graph
                        .fresh
                        .range((passed.map_or(Unbounded, Excluded), Unbounded))
                        .next()?;
                    passed = Some(key);
                    let (Reverse(rank), slot) = key;
                    let reserved = heirs.iter().filter(|heir| **heir > rank).count();
                    if running + reserved >= self.run.settings.jobs {
                        return None;
                    }
                    slot
                }
            };
            if self.awaits_baseline(slot) {
                continue;
            }
            if let Some(holder) = self.lock_holder(slot) {
                self.graph.lock_out(slot, holder);
                continue;
            }
            if self.role(self.tasks[slot].acting_role()).exclusive && self.is_working() {
                return None;
            }
            if self.pause_if_over_budget(slot) {
                continue;
            }
            if let Some(shortfall) = self.shortfall(slot) {
                return Some(shortfall);
            }
            self.start_agent(slot);
        }
    }

    /// Each running agent's task and role.
    pub(super) fn agents(&self) -> impl Iterator<Item = (Slot, &str)> {
        self.run.flights.values().filter_map(|flight| match flight {
            Flight::Agent { task, role } => Some((self.graph.expect(task), role.as_str())),
            _ => None,
        })
    }

    /// For each task that is landing, the rank of the best task that only landings hold back.
    fn ranks_of_heirs(&self) -> Vec<u32> {
        let is_landing =
            |slot: &Slot| self.tasks[*slot].step == Step::Land && self.tasks[*slot].hold.is_none();
        let landing = self.graph.active.iter().filter(|slot| is_landing(slot));
        let after_each = landing.map(|slot| &self.graph.dependants[*slot]);
        let mut landings: HashMap<Slot, u32> = HashMap::new();
        after_each.clone().flatten().for_each(|later| *landings.entry(*later).or_default() += 1);
        let is_next = |slot: &&Slot| landings[*slot] == self.graph.obstacles[**slot].unfinished;
        let mut heirs: Vec<Slot> = after_each
            .filter_map(|later| {
                later.iter().filter(is_next).max_by_key(|heir| self.graph.ranks[**heir])
            })
            .copied()
            .collect();
        heirs.sort_unstable();
        heirs.dedup();
        heirs.into_iter().map(|heir| self.graph.ranks[heir]).collect()
    }

    /// Planning may go on while the base is checked; building may not.
    fn awaits_baseline(&self, slot: Slot) -> bool {
        match self.run.baseline {
            Baseline::Green | Baseline::Fixing(_) => false,
            Baseline::Unchecked => self.tasks[slot].can_write,
            Baseline::Red(_) => true,
        }
    }

    /// A task keeps its files from its start until it lands or is held. Two that have both
    /// started, which a hold can bring about, take turns.
    fn lock_holder(&self, slot: Slot) -> Option<Slot> {
        let task = Some(&self.tasks[slot]).filter(|task| task.step == Step::Build)?;
        let holds_lock = |other: &&Slot| {
            let other = &self.tasks[**other];
            !task.has_started || (other.step == Step::Build && other.job.is_some())
        };
        let mut others =
            self.graph.active.iter().filter(|other| **other != slot).filter(holds_lock);
        others.find(|other| self.graph.locks[slot].overlaps(&self.graph.locks[**other])).copied()
    }

    fn start_agent(&mut self, slot: Slot) {
        if let Some(job) = self.tasks[slot].parked {
            return self.wake(slot, job);
        }
        let mail = self.collect(slot, true);
        let work = AgentJob { mail, ..self.agent_job(slot) };
        let role = self.role(&work.role);
        let started = Kind::Started {
            role: role.name.clone(),
            source: role.source.clone(),
            // An ACP agent goes by its own settings.
            model: work
                .model
                .clone()
                .filter(|_| self.run.settings.runners.agent(&work.runner).is_err()),
        };
        let flight = Flight::Agent { task: work.task.clone(), role: work.role.clone() };
        let job = self.launch(flight, Work::Agent(Box::new(work)));
        let task = self.edit(slot);
        task.job = Some(job);
        task.has_started = true;
        self.settle(slot);
        self.emit(slot, started);
    }

    pub(super) fn launch(&mut self, flight: Flight, work: Work) -> JobId {
        let id = self.run.next_number();
        self.run.flights.insert(id, flight);
        self.changes.jobs.push(Job { id, site: self.run.site(), work });
        id
    }
}

impl super::Run {
    pub fn site(&self) -> Site {
        Site {
            folder: self.folder.clone(),
            setup: self.settings.setup.clone(),
            time_limit: self.settings.check_time,
            grants: self.settings.grants.clone(),
        }
    }
}
