//! Commit messages.

use crate::board::{Origin, Run, Task};
use crate::secrets;
use crate::text::{headline, inert};

const SUBJECT_WIDTH: usize = 72;

pub(crate) fn of_task(run: &Run, task: &Task) -> String {
    with_trailers(
        &authors_words(task),
        &[format!("Rota-Run: {}", run.id), format!("Rota-Task: {}", task.id())],
    )
}

/// One message for all of a run's commits. It has every author's trailers, and names every task.
/// `own` is the person's text for it.
pub fn of_squash(run: &Run, tasks: &[Task], own: Option<&str>) -> String {
    let mut landed: Vec<&Task> = tasks.iter().filter(|task| task.landed().is_some()).collect();
    landed.sort_by_key(|task| task.phase().done_at());
    let planned: Vec<String> = landed
        .iter()
        .filter(|task| task.origin == Origin::Plan)
        .map(|task| authors_words(task))
        .collect();
    let mut trailers: Vec<String> = Vec::new();
    for words in landed.iter().map(|task| authors_words(task)) {
        trailers.extend(split_trailers(&words).1.lines().map(str::to_owned));
    }
    trailers.push(format!("Rota-Run: {}", run.id));
    trailers.extend(landed.iter().map(|task| format!("Rota-Task: {}", task.id())));
    let text = match (own, &planned[..]) {
        (Some(own), _) => own.to_owned(),
        (None, [only]) => only.clone(),
        (None, several) => {
            let subjects: Vec<&str> =
                several.iter().filter_map(|words| words.lines().next()).collect();
            let list: String = subjects.iter().map(|subject| format!("- {subject}\n")).collect();
            let bodies = several.iter().flat_map(|words| split_trailers(words).0.lines().skip(1));
            let footers: String =
                bodies.filter(|line| is_footer(line)).map(|line| format!("\n{line}")).collect();
            format!("{}\n\n{list}{footers}", subject_of_all(run, &subjects))
        }
    };
    with_trailers(&text, &trailers)
}

/// A line such as `Fixes #12`, which forges and release tools act on though it is no trailer.
fn is_footer(line: &str) -> bool {
    let names_an_issue = line.split_once(" #").is_some_and(|(word, number)| {
        word.chars().all(char::is_alphabetic) && number.starts_with(|c: char| c.is_ascii_digit())
    });
    names_an_issue || line.starts_with("BREAKING CHANGE: ")
}

/// The run's title, in the style of its commits. A written plan's title is only its file's name.
fn subject_of_all(run: &Run, subjects: &[&str]) -> String {
    let title = headline(&inert(run.title.trim_end_matches('.')), SUBJECT_WIDTH);
    let kinds: Vec<&str> = subjects.iter().filter_map(|subject| kind_of(subject)).collect();
    match (subjects.first(), kinds.iter().find(|kind| **kind == "feat").or(kinds.first())) {
        (Some(first), _) if run.goal.text.is_empty() => (*first).to_owned(),
        (_, Some(kind)) if kind_of(&title).is_none() => conventional(kind, &title),
        _ => title,
    }
}

/// The `feat` of `feat(cli): …`.
fn kind_of(subject: &str) -> Option<&str> {
    let kind = subject.split_once(": ")?.0.split(['(', '!']).next()?;
    kind.chars().all(|c| c.is_ascii_lowercase()).then_some(kind)
}

/// One of Rota's own messages, and other forms of it for a hook that refuses it. `example` is a
/// subject that the hook has passed, whose tag, such as a ticket's number, may be what it wants.
pub fn wordings(message: &str, example: &str) -> Vec<String> {
    let is_tag = |word: &&str| word.ends_with([':', ']']) || word.contains(char::is_numeric);
    let tag = example.split(' ').next().filter(is_tag);
    let mut wordings = vec![message.to_owned(), conventional("chore", message)];
    wordings.extend(tag.map(|tag| format!("{tag} {message}")));
    wordings
}

/// `message` as Conventional Commits would have it.
fn conventional(kind: &str, message: &str) -> String {
    let (first, rest) = message.split_at(message.ceil_char_boundary(1));
    format!("{kind}: {}{rest}", first.to_lowercase())
}

fn authors_words(task: &Task) -> String {
    let clean = |text: &str| secrets::redact(&inert(text.trim()));
    task.commit_message().map_or_else(|| with_subject(&clean(&task.first_summary())), clean)
}

/// Git takes only the last paragraph for trailers.
fn split_trailers(message: &str) -> (&str, &str) {
    let is_trailer = |line: &str| {
        let key = line.split_once(": ").map_or("", |(key, _)| key);
        key == "BREAKING CHANGE"
            || (!key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
    };
    let message = message.trim_end();
    message
        .rsplit_once("\n\n")
        .filter(|(_, last)| last.lines().all(is_trailer))
        .unwrap_or((message, ""))
}

fn with_trailers(message: &str, trailers: &[String]) -> String {
    let (text, own) = split_trailers(message);
    let mut all: Vec<&str> = Vec::new();
    for trailer in own.lines().chain(trailers.iter().map(String::as_str)) {
        if !all.contains(&trailer) {
            all.push(trailer);
        }
    }
    format!("{text}\n\n{}\n", all.join("\n")).trim_start().to_owned()
}

/// Makes a commit message of a summary, whose first line may be long.
fn with_subject(summary: &str) -> String {
    let line = summary.lines().next().unwrap_or_default();
    let sentence = line.split_once(". ").map_or(line, |(sentence, _)| sentence);
    // The body starts after the subject, unless the subject had to be cut.
    let whole = [line, sentence].into_iter().find(|text| text.chars().count() <= SUBJECT_WIDTH);
    let body = summary[whole.map_or(0, str::len)..].trim_start_matches('.').trim();
    let subject = headline(whole.unwrap_or(line).trim_end_matches('.'), SUBJECT_WIDTH);
    format!("{subject}\n\n{body}").trim().to_owned()
}
