//! A pull request's text. Rota's parts stand between markers, so that an update keeps the rest.

use crate::board::{Run, Task};
use crate::handoff;
use crate::secrets::redact;
use crate::summary::Summary;
use crate::text::{head, unix_lines};

/// Rota's parts, by name, with the words of a template's heading that each goes under.
const PARTS: [(&str, &[&str]); 3] = [
    ("summary", &["summary", "description", "what", "overview", "changes"]),
    ("result", &["test", "verif"]),
    ("record", &[]),
];
const END: &str = "<!-- /rota -->";

pub struct Description([String; 3]);

impl Description {
    /// `repository` is the one that the pull request is in, as `owner/name`.
    pub fn new(run: &Run, tasks: &[Task], repository: Option<&str>) -> Self {
        // A forge takes 65,536 characters, and an agent's `@name` must not notify anyone.
        let clean = |text: &str, bytes| quiet(head(text, bytes));
        let mut summary = clean(&handoff::plan_summary(run, tasks), 5_000);
        if let Some(issue) = &run.goal.issue {
            let is_here = repository.is_none_or(|it| it.eq_ignore_ascii_case(&issue.repository));
            summary += &format!(
                "\n\nCloses {}#{}",
                if is_here { "" } else { &issue.repository },
                issue.number
            );
        }
        let record =
            clean(&handoff::task_records(tasks), 30_000) + &handoff::total_cost(run, tasks);
        Self([summary, clean(&Summary::new(run, tasks).to_string(), 15_000), record])
    }

    /// The text of a new pull request. Boxes of the template are left for the person to tick.
    pub fn fill(&self, template: Option<&str>) -> String {
        let template = unix_lines(template.unwrap_or("## Plan\n\n## How it was tested\n"));
        let mut lines: Vec<String> = template.lines().map(str::to_owned).collect();
        for (position, (_, words)) in PARTS.iter().enumerate() {
            let fits = |line: &String| {
                let heading = line.to_lowercase();
                let is_list =
                    ["type", "checklist", "breaking"].iter().any(|word| heading.contains(word));
                let is_about =
                    |word: &&str| heading.contains(word) || (position == 0 && heading == "## plan");
                line.starts_with('#') && !is_list && words.iter().any(is_about)
            };
            let place = match lines.iter().position(fits) {
                Some(heading) => heading + 1,
                None if position == 0 => 0,
                None => lines.len(),
            };
            lines.insert(place, format!("\n{}\n", self.block(position)));
        }
        lines.join("\n").trim().to_owned() + "\n"
    }

    /// `body` with Rota's parts brought up to date. A part that the person has removed stays away.
    pub fn update(&self, body: &str) -> String {
        let mut body = body.to_owned();
        for (position, (name, _)) in PARTS.iter().enumerate() {
            if let Some(start) = body.find(&start_of(name))
                && let Some(length) = body[start..].find(END)
            {
                body.replace_range(start..start + length + END.len(), &self.block(position));
            }
        }
        body
    }

    fn block(&self, position: usize) -> String {
        format!("{}\n{}\n{END}", start_of(PARTS[position].0), self.0[position].trim())
    }
}

fn start_of(name: &str) -> String {
    format!("<!-- rota {name} -->")
}

/// An agent's text for the forge: it notifies nobody, hides nothing and holds no secret.
pub(super) fn quiet(text: &str) -> String {
    redact(text).replace('@', "@\u{200b}").replace("<!--", "&lt;!--")
}
