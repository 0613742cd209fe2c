//! The worker's side: it takes the jobs that its offer allows, up to `jobs` of them at once.

mod channel;
mod job;
mod run_cache;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use futures_util::{FutureExt, StreamExt};
use rota_core::config::Settings;
use rota_core::fleet::Offer;
use rota_sandbox::Sandbox;
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::run_cache::RunCaches;
use crate::connection::persist;
use crate::presence::{BEAT, LEASE, Presence};
use crate::queue::Queue;
use crate::{Fleet, Result, locked, nats, new_id, wire};

/// A worker's configuration. All of it comes from the worker's own machine.
pub struct WorkerSetup {
    pub offer: Offer,
    pub jobs: usize,
    /// The folder for the worker's state. No other process may use it.
    pub folder: PathBuf,
    pub exe: PathBuf,
    pub settings: Settings,
    pub sandbox: Sandbox,
    pub mcp_servers: serde_json::Map<String, serde_json::Value>,
}

/// How a front end steers a worker, and hears from it.
#[derive(Clone)]
pub struct Controls {
    /// Once cancelled, the worker takes no more jobs, and exits when its running jobs end.
    pub drain: CancellationToken,
    /// Once cancelled, the running jobs save their work and go to other workers.
    pub hand_over: CancellationToken,
    pub log: Arc<dyn Fn(String) + Send + Sync>,
}

pub struct FleetWorker {
    fleet: Fleet,
    id: String,
    setup: WorkerSetup,
    controls: Controls,
    run_caches: RunCaches,
    /// The claims that this worker holds, each with the token that cancels its job.
    claims: Mutex<HashMap<String, CancellationToken>>,
}

impl FleetWorker {
    /// Takes jobs until the worker is drained.
    pub async fn serve(fleet: Fleet, setup: WorkerSetup, controls: Controls) -> Result<()> {
        let (run_caches, claims) = (RunCaches::default(), Mutex::default());
        let worker = Arc::new(Self { fleet, id: new_id(), setup, controls, run_caches, claims });
        block_in_place(|| worker.tidy_up())?;
        tokio::select! {
            announced = persist(|| worker.announce()) => announced?,
            error = worker.fleet.await_denial() => return Err(error),
        }
        // Presence is renewed in a task of its own, so that nothing else can delay it.
        let presence = tokio::spawn(Arc::clone(&worker).stay_present());
        let mut taking = std::pin::pin!(worker.take_jobs());
        let result = tokio::select! {
            result = &mut taking => result,
            error = worker.fleet.await_denial() => {
                worker.controls.drain.cancel();
                worker.controls.hand_over.cancel();
                // The jobs get a moment to save their work, which the denial may keep them from sending.
                let _ = timeout(LEASE, taking).await;
                Err(error)
            }
        };
        presence.abort();
        worker.fleet.leave(&worker.id).await;
        result
    }

    fn log(&self, text: String) {
        (self.controls.log)(text);
    }

    async fn announce(&self) -> Result<()> {
        let offer = (!self.controls.drain.is_cancelled()).then(|| self.setup.offer.clone());
        let claims = locked(&self.claims).keys().cloned().collect();
        self.fleet.announce(&self.id, &Presence { offer, claims }).await
    }

    /// Renews the presence key. If it expires, all jobs are cancelled: they go to other workers.
    async fn stay_present(self: Arc<Self>) {
        let mut expiry = Instant::now() + LEASE;
        loop {
            let renewal = async {
                sleep(BEAT).await;
                let start = Instant::now();
                persist(|| self.announce()).await.map(|()| start)
            };
            let renewed = tokio::time::timeout_at(expiry, renewal).await;
            if Instant::now() >= expiry {
                self.log("Cut off from the fleet; stopping all jobs".to_owned());
                locked(&self.claims).values().for_each(CancellationToken::cancel);
            }
            expiry = renewed.ok().and_then(Result::ok).unwrap_or_else(Instant::now) + LEASE;
        }
    }

    async fn take_jobs(self: &Arc<Self>) -> Result<()> {
        let mut bell = self.fleet.client.subscribe(wire::BELL).await.map_err(nats)?;
        let places = Arc::new(Semaphore::new(self.setup.jobs));
        let (mut running, mut queues, mut listed_at) =
            (JoinSet::new(), Vec::new(), None::<Instant>);
        self.log(format!("Worker {} is ready", self.setup.offer.name));
        let drain = &self.controls.drain;
        while let Some(Ok(place)) = drain.run_until_cancelled(places.clone().acquire_owned()).await
        {
            while running.try_join_next().is_some() {}
            if listed_at.is_none_or(|at| at.elapsed() > BEAT * 2) {
                self.list_queues(&mut queues).await;
                self.run_caches.close_idle();
                listed_at = Some(Instant::now());
            }
            if let Some(ticket) = self.next_ticket(&mut queues).await {
                running.spawn(Arc::clone(self).work(ticket, place));
                continue;
            }
            let first = drain.run_until_cancelled(timeout(BEAT, bell.next())).await;
            let others = std::iter::from_fn(|| bell.next().now_or_never().flatten());
            for ring in first.and_then(|ring| ring.ok()?).into_iter().chain(others) {
                let name: String = serde_json::from_slice(&ring.payload).unwrap_or_default();
                if queues.iter().all(|queue| queue.name != name) {
                    listed_at = None;
                }
            }
        }
        let _ = self.announce().await;
        while running.join_next().await.is_some() {}
        Ok(())
    }

    async fn list_queues(&self, queues: &mut Vec<Queue>) {
        for queue in self.fleet.new_queues(queues).await.unwrap_or_default() {
            if queue.needs.worker.is_none()
                && let Some(why) = self.setup.offer.refusal(&queue.needs)
            {
                self.log(format!("Leaving some jobs to others: this worker {why}"));
            }
            queues.push(queue);
        }
    }

    /// Takes a ticket from a queue that this worker may serve. The queues take turns.
    async fn next_ticket(&self, queues: &mut [Queue]) -> Option<async_nats::jetstream::Message> {
        for position in 0..queues.len() {
            if self.setup.offer.refusal(&queues[position].needs).is_none()
                && let Some(ticket) = queues[position].take().await
            {
                queues.rotate_left(position + 1);
                return Some(ticket);
            }
        }
        None
    }
}
