//! The project's memory, as agents read it.

use rota_core::text::{head, some_of};
use rota_store::Note;

use crate::{Home, Result, clock};

const RECALLED: u32 = 5;
const RECALLED_BYTES: usize = 2_000;

impl Home {
    pub fn recall(&self, project: &str, query: &str) -> Result<String> {
        let notes = self.store.recall(project, Some(query), RECALLED)?;
        let quoted = |note: &Note| {
            format!(
                "{}\n> {}",
                heading(note),
                head(&note.text, RECALLED_BYTES).replace('\n', "\n> ")
            )
        };
        Ok(if notes.is_empty() {
            "Nothing is noted about that.".to_owned()
        } else {
            notes.iter().map(quoted).collect::<Vec<_>>().join("\n\n")
        })
    }

    /// Saves a note whose author is outside any run.
    pub fn remember(
        &self,
        project: &str,
        author: &str,
        text: String,
        sources: Vec<String>,
    ) -> Result<()> {
        let note = Note {
            id: 0,
            text,
            sources,
            author: author.to_owned(),
            run: String::new(),
            at: clock::now(),
            is_report: false,
        };
        Ok(self.store.remember(project, &note)?)
    }
}

/// Who wrote a note, when, and from what.
pub fn heading(note: &Note) -> String {
    let date = jiff::Timestamp::from_millisecond(note.at).unwrap_or_default().strftime("%Y-%m-%d");
    let sources = if note.sources.is_empty() {
        String::new()
    } else {
        format!(", from {}", some_of(&note.sources))
    };
    format!(
        "{} by {}, {date}{sources}",
        if note.is_report { "Report" } else { "Note" },
        note.author
    )
}
