//! A task's mail. A letter stays until a reply of the model proves that it arrived.

use serde::{Deserialize, Serialize};

use crate::job::Mail;
use crate::{RunId, prompt};

/// The person's name in mail.
pub const USER: &str = "user";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inbox(Vec<Letter>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Letter {
    number: u32,
    from: String,
    text: String,
    /// It is a task's report or state, which Rota sent for it.
    is_news: bool,
    is_handed_over: bool,
}

impl Inbox {
    pub fn add(&mut self, number: u32, from: String, text: String, is_news: bool) {
        self.0.push(Letter { number, from, text, is_news, is_handed_over: false });
    }

    pub fn has_new(&self) -> bool {
        self.0.iter().any(|letter| !letter.is_handed_over)
    }

    pub fn has_persons_mail(&self) -> bool {
        self.0.iter().any(|letter| letter.from == USER)
    }

    /// A new job gets every letter, since the last one may not have read them.
    pub fn hand_over_all(&mut self, run: &RunId) -> Vec<Mail> {
        for letter in &mut self.0 {
            letter.is_handed_over = false;
        }
        self.hand_over_new(run)
    }

    pub fn hand_over_new(&mut self, run: &RunId) -> Vec<Mail> {
        let mut mail = Vec::new();
        for letter in self.0.iter_mut().filter(|letter| !letter.is_handed_over) {
            letter.is_handed_over = true;
            let id = format!("mail-{run}-{}.", letter.number);
            let agent = (letter.from != USER).then_some(letter.from.as_str());
            mail.push(Mail { text: prompt::letter(&id, agent, &letter.text), id });
        }
        mail
    }

    pub fn forget_handed_over(&mut self) {
        self.0.retain(|letter| !letter.is_handed_over);
    }

    /// Empties the inbox of a finished task, and returns who has written to it in vain.
    pub fn close(&mut self) -> Vec<String> {
        self.0.drain(..).filter(|letter| !letter.is_news).map(|letter| letter.from).collect()
    }
}
