//! A job's only connection to the board.

use std::sync::Arc;
use std::time::Duration;

use rota_core::JobId;
use rota_core::job::{Activity, Answer, Signal};
use tokio::sync::oneshot;

/// Delivers a signal to the board. The answer is sent once its effect is stored.
pub type SignalCallback = Arc<dyn Fn(JobId, Signal, Option<oneshot::Sender<Answer>>) + Send + Sync>;

#[derive(Clone)]
pub struct Link {
    job: JobId,
    post: SignalCallback,
    /// How often to save work in progress, where the worktree may be lost with its machine.
    pub checkpoints: Option<Duration>,
}

impl Link {
    pub fn new(job: JobId, post: SignalCallback) -> Self {
        Self { job, post, checkpoints: None }
    }

    /// `None` if the board is gone, and so has not stored the signal.
    pub async fn ask(&self, signal: Signal) -> Option<Answer> {
        let (reply, answer) = oneshot::channel();
        (self.post)(self.job, signal, Some(reply));
        answer.await.ok()
    }

    pub fn tell(&self, signal: Signal) {
        (self.post)(self.job, signal, None);
    }

    pub fn show(&self, activity: Activity) {
        self.tell(Signal::Activity(activity));
    }
}
