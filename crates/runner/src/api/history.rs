//! A conversation, stored append-only as lines of JSON.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_core::job::Conversation;
use rota_core::prompt;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::content::{self, Part};
use super::tools::Image;

pub const BYTES_PER_TOKEN: u64 = 3;
pub const IMAGE_TOKENS: u64 = 2_000;
/// A request with more images, or more bytes of them, would be refused.
const MAX_IMAGES: usize = 20;
const MAX_IMAGE_BYTES: usize = 20 << 20;
const DROPPED: &str = "[Removed to save room. Make the call again if you need it.]";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Told(String),
    /// `context` is how many tokens the conversation then held.
    Replied {
        content: Vec<Part>,
        context: u64,
    },
    Result {
        id: String,
        text: String,
        is_error: bool,
    },
    /// It follows all the results of a reply, since only one API takes an image within a result.
    Image(Image),
    /// The agent has seen this version of a file.
    Saw {
        path: String,
        hash: String,
    },
    /// Stands for all that came before, except what the agent was told.
    Compacted(String),
    ResultsDropped,
    /// A hash of the model, system prompt and tools that the replies from here on were made under.
    Prefix(String),
}

pub struct History {
    pub id: String,
    file: fs::File,
    /// What the model is sent.
    entries: Vec<Entry>,
    seen: HashMap<String, String>,
    prefix: Option<String>,
    /// The images that the latest reply has read, until all its calls have their results.
    attached: Vec<Image>,
}

impl History {
    /// Returns the stored text too. A conversation that is gone starts anew.
    pub fn open(folder: &Path, conversation: &Conversation) -> io::Result<(Self, String)> {
        let new = || uuid::Uuid::new_v4().to_string();
        let (id, source) = match conversation {
            Conversation::New => (new(), None),
            Conversation::Continue(own) => (own.clone(), Some(own)),
            Conversation::Fork(other) => (new(), Some(other)),
        };
        let path = |id: &String| folder.join(format!("{id}.jsonl"));
        let mut bytes = source.and_then(|id| fs::read(path(id)).ok()).unwrap_or_default();
        // A crash can leave half a line, and a power cut zeros in place of the last ones.
        bytes.truncate(bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len()));
        bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1));
        fs::create_dir_all(folder)?;
        let mut file = fs::OpenOptions::new().create(true).append(true).open(path(&id))?;
        if source == Some(&id) {
            file.set_len(bytes.len() as u64)?
        } else {
            file.write_all(&bytes)?
        }

        let text = String::from_utf8_lossy(&bytes).into_owned();
        let mut history = Self {
            id,
            file,
            entries: Vec::new(),
            seen: HashMap::new(),
            prefix: None,
            attached: Vec::new(),
        };
        for (number, line) in (1..).zip(text.lines()) {
            let unreadable = |error| {
                io::Error::other(format!(
                    "line {number} of {} cannot be read: {error}",
                    history.path().display()
                ))
            };
            history.apply(serde_json::from_str(line).map_err(unreadable)?);
        }
        for id in history.unanswered() {
            history.push(Entry::Result {
                id,
                text: prompt::CALL_INTERRUPTED.to_owned(),
                is_error: true,
            })?;
        }
        Ok((history, text))
    }

    pub fn path(&self) -> PathBuf {
        self.file.path().to_owned()
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn seen(&self, path: &str) -> Option<&String> {
        self.seen.get(path)
    }

    pub fn push(&mut self, entry: Entry) -> io::Result<()> {
        self.file.write_all((serde_json::to_string(&entry)? + "\n").as_bytes())?;
        // Once the model has answered, the board forgets what it was told, mail included.
        if matches!(entry, Entry::Told(_)) {
            self.file.sync_data()?;
        }
        self.apply(entry);
        Ok(())
    }

    /// For an API that binds a reply's thinking to all that came before it.
    pub fn set_prefix(&mut self, prefix: &str) -> io::Result<()> {
        let hash = hex::encode(Sha256::digest(prefix));
        if self.prefix.as_ref() == Some(&hash) { Ok(()) } else { self.push(Entry::Prefix(hash)) }
    }

    /// Follows any change to what stands before the replies. Such an API would refuse their thinking.
    fn drop_bound_thinking(&mut self) {
        for entry in self.entries.iter_mut().filter(|_| self.prefix.is_some()) {
            if let Entry::Replied { content, .. } = entry {
                content.retain(|part| matches!(part, Part::Text(_) | Part::ToolCall(_)));
                content.iter_mut().for_each(Part::forget_signatures);
            }
        }
    }

    pub fn attach(&mut self, image: Image) {
        self.attached.push(image);
    }

    pub fn push_attached(&mut self) -> io::Result<()> {
        std::mem::take(&mut self.attached)
            .into_iter()
            .try_for_each(|it| self.push(Entry::Image(it)))
    }

    /// Keeps the newest images that fit into a request.
    fn drop_old_images(&mut self) {
        let (mut count, mut bytes, mut has_dropped) = (0, 0, false);
        for entry in self.entries.iter_mut().rev() {
            if let Entry::Image(image) = entry {
                (count, bytes) = (count + 1, bytes + image.base64.len());
                if count > MAX_IMAGES || bytes > MAX_IMAGE_BYTES {
                    *entry = Entry::Told(DROPPED.to_owned());
                    has_dropped = true;
                }
            }
        }
        if has_dropped {
            self.drop_bound_thinking();
        }
    }

    fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Saw { path, hash } => drop(self.seen.insert(path, hash)),
            Entry::Compacted(summary) => {
                // The brief stays word for word, and so does what has not been answered yet.
                let unanswered = self.last_reply().map_or(0, |last| last + 1);
                let is_kept = |index: usize, entry: &Entry| matches!(entry, Entry::Told(text) if index == 0 || index >= unanswered || text.contains(prompt::WORKING_DIRECTORY));
                let entries = std::mem::take(&mut self.entries).into_iter().enumerate();
                self.entries = entries
                    .filter(|(index, entry)| is_kept(*index, entry))
                    .map(|(_, entry)| entry)
                    .collect();
                self.entries.push(Entry::Told(prompt::summary(&summary)));
            }
            Entry::Prefix(hash) => {
                self.prefix = Some(hash);
                self.drop_bound_thinking();
            }
            Entry::ResultsDropped => {
                self.drop_bound_thinking();
                for entry in &mut self.entries {
                    match entry {
                        Entry::Result { text, .. } => DROPPED.clone_into(text),
                        Entry::Image(_) => *entry = Entry::Told(DROPPED.to_owned()),
                        Entry::Replied { context, .. } => *context = 0,
                        _ => {}
                    }
                }
            }
            Entry::Image(_) => {
                self.entries.push(entry);
                self.drop_old_images();
            }
            entry => self.entries.push(entry),
        }
    }

    fn last_reply(&self) -> Option<usize> {
        self.entries.iter().rposition(|entry| matches!(entry, Entry::Replied { .. }))
    }

    fn unanswered(&self) -> Vec<String> {
        let Some([Entry::Replied { content, .. }, since @ ..]) =
            self.last_reply().map(|last| &self.entries[last..])
        else {
            return Vec::new();
        };
        let is_answered = |call: &String| {
            since.iter().any(|entry| matches!(entry, Entry::Result { id, .. } if id == call))
        };
        content::calls(content).map(|call| call.id.clone()).filter(|id| !is_answered(id)).collect()
    }

    pub fn can_shrink(&self) -> bool {
        self.last_reply().is_some()
    }

    pub fn has_results(&self) -> bool {
        self.entries
            .iter()
            .any(|entry| matches!(entry, Entry::Result { text, .. } if text != DROPPED))
    }

    /// What the API counted last, and a cautious guess for what has come since.
    pub fn estimated_tokens(&self) -> u64 {
        let size = |entry: &Entry| match entry {
            Entry::Replied { context, .. } => *context,
            Entry::Told(text) | Entry::Result { text, .. } => text.len() as u64 / BYTES_PER_TOKEN,
            Entry::Image(_) => IMAGE_TOKENS,
            _ => 0,
        };
        self.entries[self.last_reply().unwrap_or(0)..].iter().map(size).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(lines: &str) -> io::Result<History> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("id.jsonl"), lines)?;
        Ok(History::open(folder.path(), &Conversation::Continue("id".to_owned()))?.0)
    }

    #[test]
    fn reasoning_that_0_1_0_stored_goes_back_as_it_came() {
        let content = r#"[{"ThoughtSignature":"signed"},{"ReasoningContent":"Hm."},{"Text":"Yes."},
            {"Custom":{"model_iden":{"adapter_kind":"OpenAIResp","model_name":"m"},"data":{"type":"reasoning"}}}]"#.replace('\n', "");
        let history = open(&format!(
            "{{\"replied\":{{\"content\":{content},\"context\":1}}}}\n{{\"told\":\"half a li"
        ))
        .unwrap();
        let [Entry::Replied { content: parts, .. }] = history.entries() else {
            panic!("{:?}", history.entries())
        };
        let again: Vec<Part> =
            parts.iter().map(Part::to_library).filter_map(Part::from_library).collect();
        assert_eq!(serde_json::json!(again), content.parse::<serde_json::Value>().unwrap());
    }

    #[test]
    fn thinking_goes_back_only_under_the_prefix_that_it_was_made_with() {
        let mut history = open("").unwrap();
        let content = vec![
            Part::ReasoningContent("Hm.".into()),
            Part::ThoughtSignature("signed".into()),
            Part::Text("Yes.".into()),
        ];
        history.set_prefix("one").unwrap();
        history.push(Entry::Replied { content, context: 1 }).unwrap();
        for (prefix, parts) in [("one", 3), ("other", 1)] {
            history.set_prefix(prefix).unwrap();
            assert!(
                matches!(history.entries(), [Entry::Replied { content, .. }] if content.len() == parts),
                "{prefix}"
            );
        }
    }

    #[test]
    fn a_whole_line_that_cannot_be_read_is_an_error() {
        let error = open("{\"told\":\"a\"}\n{\"sang\":1}\n{\"told\":\"b\"}\n").err().unwrap();
        assert!(error.to_string().starts_with("line 2 of"), "{error}");
    }
}
