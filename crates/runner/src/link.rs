//! A job's only connection to the board.

use std::sync::Arc;
use std::time::Duration;

use rota_core::job::{Activity, Answer, Signal};
use tokio::sync::oneshot;

/// Delivers a signal to the board. The answer is sent once its effect is stored.
type SignalCallback = Arc<dyn Fn(Signal, Option<oneshot::Sender<Answer>>) + Send + Sync>;

#[derive(Clone)]
pub struct Link {
    post: SignalCallback,
    /// How often to save work in progress, where the worktree may be lost with its machine.
    pub checkpoints: Option<Duration>,
}

impl Link {
    pub fn new(
        post: impl Fn(Signal, Option<oneshot::Sender<Answer>>) + Send + Sync + 'static,
    ) -> Self {
        Self { post: Arc::new(post), checkpoints: None }
    }

    /// `None` if the board is gone, and so has not stored the signal.
    pub async fn ask(&self, signal: Signal) -> Option<Answer> {
        let (reply, answer) = oneshot::channel();
        (self.post)(signal, Some(reply));
        answer.await.ok()
    }

    pub fn tell(&self, signal: Signal) {
        (self.post)(signal, None);
    }

    pub fn show(&self, activity: Activity) {
        self.tell(Signal::Activity(activity));
    }

    pub fn note(&self, text: impl Into<String>) {
        self.show(Activity::Noted { text: text.into() });
    }
}
