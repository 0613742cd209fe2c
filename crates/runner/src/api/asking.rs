//! Gets one reply from the model, with retries, and bills every try.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use rota_core::job::Ending;
use rota_core::price::{Cost, Tokens};

use super::Job;
use super::frames::Frames;
use super::history::{BYTES_PER_TOKEN, Entry, IMAGE_TOKENS};
use super::model::{Failure, Miss, Reply};

const RETRIES: u32 = 3;
const FIRST_DELAY: Duration = Duration::from_millis(500);
/// A longer wait is the board's, which holds no worktree for it.
const LONGEST_DELAY: Duration = Duration::from_secs(30);
const NO_STREAM: &str = "the API answered, but not with a stream of events";

impl Job<'_> {
    pub(super) async fn ask(&mut self, question: Option<&str>) -> Result<(Reply, Tokens), Failure> {
        let (mut retries, mut had_no_stream) = (0, false);
        loop {
            let (cause, retry_after, is_limit) = match self.try_and_bill(question).await {
                Ok(reply) => return Ok(reply),
                Err(Miss::Final(failure)) => return Err(failure),
                Err(Miss::OutputLimit(most)) => {
                    self.model.own_output_limit = most;
                    continue;
                }
                // One empty answer may be a dropped connection. More are how this server answers.
                Err(Miss::NoStream) if had_no_stream => {
                    return Err(Failure::Refused(format!(
                        "{NO_STREAM}; check its address, {}",
                        self.model.route.url
                    )));
                }
                Err(Miss::NoStream) => {
                    had_no_stream = true;
                    (NO_STREAM.to_owned(), None, false)
                }
                Err(Miss::Passing { cause, retry_after, is_limit }) => {
                    (cause, retry_after, is_limit)
                }
            };
            let delay = retry_after.unwrap_or(FIRST_DELAY * 2_u32.pow(retries));
            if delay > LONGEST_DELAY || retries == RETRIES {
                // A limit stops other runs too, which one server's outage must not. An API's limits are by model.
                let then =
                    retry_after.filter(|_| is_limit && delay > LONGEST_DELAY).and_then(|delay| {
                        (SystemTime::now() + delay).duration_since(SystemTime::UNIX_EPOCH).ok()
                    });
                let model = Some(self.model.route.model.clone());
                return Err(Failure::Ends(then.map_or(Ending::Busy(cause), |then| {
                    Ending::UsageLimit { resets_at: then.as_millis() as i64, model }
                })));
            }
            self.context.link.note(format!("{cause}; trying again"));
            if let Ok(ending) = tokio::time::timeout(delay, self.referee.interruption()).await {
                return Err(Failure::Ends(ending));
            }
            retries += 1;
        }
    }

    async fn try_and_bill(&mut self, question: Option<&str>) -> Result<(Reply, Tokens), Miss> {
        let (frames, request) = (
            Arc::new(Mutex::new(Frames::default())),
            self.model.request(self.history.entries(), question),
        );
        let outcome = tokio::select! {
            biased;
            ending = self.referee.interruption() => Err(Miss::Final(Failure::Ends(ending))),
            outcome = self.model.try_once(request, &frames) => outcome,
        };
        let meter =
            std::mem::take(&mut frames.lock().unwrap_or_else(PoisonError::into_inner).meter);
        let request_bytes = if meter.has_usage() { 0 } else { self.request_bytes(question) };
        let (route, tokens) = (&self.model.route, meter.tokens(request_bytes, outcome.is_ok()));
        if tokens.is_some() && !meter.has_usage() && !std::mem::replace(&mut self.has_guessed, true)
        {
            self.context.link.note("the API gives no counts of tokens, so they are estimated from the length of the text");
        }
        match (outcome, tokens) {
            (Ok(reply), tokens) => {
                let cost = if route.is_free {
                    Cost::Stated(0.0)
                } else {
                    meter.cost_usd.map_or(Cost::Listed, Cost::Stated)
                };
                self.referee.bill(route.model.clone(), tokens.unwrap_or_default(), cost).await;
                Ok((reply, tokens.unwrap_or_default()))
            }
            (Err(miss), Some(tokens)) if !route.is_free => {
                self.referee.bill_broken(route.model.clone(), tokens).await;
                let is_spent =
                    self.referee.is_over() && matches!(miss, Miss::Passing { .. } | Miss::NoStream);
                Err(if is_spent { Miss::Final(Failure::Ends(Ending::Yielded)) } else { miss })
            }
            (Err(miss), _) => Err(miss),
        }
    }

    fn request_bytes(&self, question: Option<&str>) -> u64 {
        let (images, rest): (Vec<Entry>, Vec<Entry>) = self
            .history
            .entries()
            .iter()
            .cloned()
            .partition(|entry| matches!(entry, Entry::Image(_)));
        let text = serde_json::to_vec(&self.model.request(&rest, question))
            .map_or(0, |bytes| bytes.len() as u64);
        text + images.len() as u64 * IMAGE_TOKENS * BYTES_PER_TOKEN
    }
}
