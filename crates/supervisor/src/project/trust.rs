//! What a repository's own files ask for beyond the sandbox, and whether the person has agreed.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

#[derive(Clone)]
pub struct Trust {
    /// A line for each thing asked for, with its file.
    pub asks: Vec<String>,
    pub is_granted: bool,
    root: PathBuf,
    /// A hash of the files that ask, so that any change to one withdraws the trust.
    content: Sha256,
}

impl Trust {
    pub(super) fn new(root: &Path, is_granted: bool) -> Self {
        Self { asks: Vec::new(), is_granted, root: root.to_owned(), content: Sha256::new() }
    }

    pub(super) fn granted(self) -> Self {
        Self { is_granted: true, ..self }
    }

    /// Notes what `file` asks for, and says whether it may have it.
    pub(super) fn allows(&mut self, file: &Path, content: &str, asks: Vec<String>) -> bool {
        if asks.is_empty() {
            return true;
        }
        let name = file.strip_prefix(&self.root).unwrap_or(file).display();
        self.asks.extend(asks.iter().map(|ask| format!("{name}: {ask}")));
        self.content.update(format!("{name}\0{asks:?}\0{content}\0"));
        self.is_granted
    }

    /// Whether the repository's `file` may have `target` read, by an import or a link.
    pub(super) fn allows_reading(&mut self, file: &Path, target: &Path) -> bool {
        let target = rota_sandbox::files::resolve(target);
        let is_inside =
            target.starts_with(&self.root) && !target.starts_with(self.root.join(".git"));
        is_inside || self.allows(file, "", vec![format!("reads {}", target.display())])
    }

    pub(super) fn digest(&self) -> String {
        hex::encode(self.content.clone().finalize())
    }
}
