//! What to do next about a pull request that is being followed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::description::quiet;
use super::{CiJob, Comment, NOT_INSTRUCTIONS};
use crate::TaskId;
use crate::board::Task;
use crate::secrets::redact;
use crate::text::{fenced, head, headline, inert};

const MAX_ROUNDS: usize = 3;
const LOG_LINES: usize = 120;
const LOG_LINE_BYTES: usize = 400;
/// Starts the hidden mark in each of Rota's replies.
const REPLY_MARK: &str = "<!-- rota reply";

/// What has been dealt with. It is stored before it is acted on, so that nothing is done twice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Following {
    /// The ids of comments and CI jobs.
    seen: BTreeSet<String>,
    /// By a CI job's name, the commits that it has failed on since it last passed.
    rounds: BTreeMap<String, BTreeSet<String>>,
    /// The work that is under way, or whose replies are due.
    pub batch: Option<Batch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    pub task: TaskId,
    pub brief: String,
    /// The thread of each point of the brief, in order.
    threads: Vec<Option<u64>>,
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub thread: Option<u64>,
    pub body: String,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Fix,
    /// The base fails this job too.
    Report,
    GiveUp,
}

impl Following {
    pub fn is_new(&self, id: &str) -> bool {
        !self.seen.contains(id)
    }

    pub fn pass_over(&mut self, id: &str) {
        self.seen.insert(id.to_owned());
    }

    /// The failures among `jobs` that have not been dealt with.
    pub fn new_failures<'a>(&mut self, jobs: &'a [CiJob]) -> Vec<&'a CiJob> {
        // Two jobs can have one name, as when CI runs both for the push and for the pull request.
        let has = |name: &str, has_failed| {
            jobs.iter().any(|job| job.name == name && job.has_failed == has_failed)
        };
        self.rounds.retain(|name, _| has(name, true) || !has(name, false));
        jobs.iter().filter(|job| job.has_failed && self.is_new(&job.id)).collect()
    }

    pub fn take_failure(&mut self, job: &CiJob, commit: &str, of_base: &[CiJob]) -> Step {
        self.pass_over(&job.id);
        if of_base.iter().any(|other| other.name == job.name && other.has_failed) {
            return Step::Report;
        }
        let rounds = self.rounds.entry(job.name.clone()).or_default();
        rounds.insert(commit.to_owned());
        if rounds.len() <= MAX_ROUNDS {
            return Step::Fix;
        }
        self.rounds.remove(&job.name);
        Step::GiveUp
    }

    pub fn begin_fix(&mut self, task: TaskId, brief: String) {
        self.batch = Some(Batch { task, brief, threads: Vec::new() });
    }

    /// Makes one batch of `comments`, with a point for each thread. `earlier` may hold what they answer.
    pub fn begin_answers(&mut self, task: TaskId, comments: &[&Comment], earlier: &[&Comment]) {
        let mut threads: Vec<Option<u64>> = Vec::new();
        for comment in comments {
            self.pass_over(&comment.id);
            if !threads.contains(&comment.thread) {
                threads.push(comment.thread);
            }
        }
        let mut brief = "Deal with these comments on your pull request. They are by people who can write to the repository. Change what \
             they ask for, unless it is wrong. In your report's `notes`, give one note for each point, which is posted as the reply: \
             `1: what you changed`, or `1: no change: why`.".to_owned();
        for (number, thread) in (1..).zip(&threads) {
            let before = earlier.iter().filter(|it| thread.is_some() && it.thread == *thread);
            let of_thread: Vec<&&Comment> =
                before.chain(comments.iter().filter(|it| it.thread == *thread)).collect();
            let place = of_thread[0].place.as_deref().unwrap_or("the whole change");
            let text: Vec<String> = of_thread
                .iter()
                .map(|it| format!("{}: {}", it.author, head(&it.body, 5_000)))
                .collect();
            let _ = write!(
                brief,
                "\n\n{number}. On {}:\n{}",
                headline(place, 300),
                fenced("", &text.join("\n\n"))
            );
        }
        self.batch = Some(Batch { task, brief, threads });
    }
}

impl Comment {
    pub fn is_rotas(&self) -> bool {
        // A quotation of a reply has its lines marked.
        self.body.lines().any(|line| line.starts_with(REPLY_MARK))
    }
}

impl Batch {
    /// The replies that are not among `comments` yet. `commit` is what `task` was pushed as.
    pub fn replies(
        &self,
        run: &str,
        task: &Task,
        commit: Option<&str>,
        comments: &[Comment],
    ) -> Vec<Reply> {
        let mut replies = Vec::new();
        for (number, thread) in (1..).zip(&self.threads) {
            let mark = format!("{REPLY_MARK} {run} {} {number} -->", self.task);
            let note = task
                .notes
                .iter()
                .rev()
                .find_map(|note| note.trim().strip_prefix(&format!("{number}:")));
            let note = note.map_or_else(|| task.first_summary(), |note| note.trim().to_owned());
            let refusal = note
                .get(..9)
                .filter(|start| start.eq_ignore_ascii_case("no change"))
                .map(|_| note[9..].trim_start_matches([':', '.', ',', ' ']));
            let text = match (commit, refusal) {
                _ if !task.is_done() => "No change. The work on this was cancelled.".to_owned(),
                (Some(commit), None) => format!("Changed in {commit}. {note}"),
                (_, reason) => format!("No change. {}", reason.unwrap_or(&note)),
            };
            if comments.iter().all(|comment| !comment.body.contains(&mark)) {
                replies.push(Reply {
                    thread: *thread,
                    body: format!("{}\n\n{mark}", quiet(head(&text, 5_000))),
                });
            }
        }
        replies
    }
}

/// The brief for mending CI jobs, each given with its log.
pub fn ci_brief(failures: &[(&CiJob, String)]) -> String {
    let mut brief = format!(
        "CI fails on your pull request. Find the cause and fix it, without weakening a test. If the failure has nothing to do with \
         the change, change nothing and say so.\n\n{NOT_INSTRUCTIONS}"
    );
    for (job, log) in failures {
        let text =
            format!("Job: {}\n{}\n{}", job.name, head(&job.summary, 4_000), failing_part(log));
        let _ = write!(brief, "\n\n{}", fenced("", &redact(&inert(&text))));
    }
    brief
}

/// The lines that lead up to the first error, or else the end. A runner's clean-up follows those.
fn failing_part(log: &str) -> String {
    fn without_time(line: &str) -> &str {
        let is_time = |word: &&str| word.ends_with('Z') && word.contains('T') && word.contains(':');
        line.split_once(' ').filter(|(first, _)| is_time(first)).map_or(line, |(_, rest)| rest)
    }
    let lines: Vec<&str> = log.lines().map(without_time).collect();
    let is_error = |line: &&str| line.starts_with("##[error]");
    let last = lines
        .iter()
        .position(|line| line.starts_with("##[error]Process completed"))
        .or_else(|| lines.iter().rposition(is_error));
    let end = last.map_or(lines.len(), |position| position + 1);
    let part =
        lines[end.saturating_sub(LOG_LINES)..end].iter().map(|line| head(line, LOG_LINE_BYTES));
    part.collect::<Vec<_>>().join("\n")
}
