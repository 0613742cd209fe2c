//! Read, Edit and Write. They work on bytes, so line endings and encodings stay as they are.

use std::path::PathBuf;

use bstr::ByteSlice;
use fs_err as fs;
use rota_core::text::{decode, headline};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::SHOWN_BYTES;
use crate::JobContext;
use crate::api::history::{Entry, History};
use crate::referee::Said;

const MAX_FILE_BYTES: u64 = 64 << 20;
const SHOWN_LINES: usize = 2_000;
const SHOWN_LINE_BYTES: usize = 2_000;

#[derive(Deserialize)]
pub struct Read {
    pub file_path: String,
    pub offset: Option<usize>,
    pub limit: Option<usize>,
}

#[derive(Deserialize)]
pub struct Edit {
    file_path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

#[derive(Deserialize)]
pub struct Write {
    file_path: String,
    content: String,
}

struct File {
    path: PathBuf,
    /// The path from the working directory, which is the same in any worktree.
    name: String,
    /// `None` if there is no such file.
    bytes: Option<Vec<u8>>,
}

impl File {
    fn open(path: &str, context: &JobContext<'_>) -> Result<Self, String> {
        let path = rota_sandbox::files::resolve(&context.absolute(&context.folder, path));
        let name = context.relative(&path.to_string_lossy());
        let bytes = match path.metadata() {
            Err(_) => None,
            Ok(metadata) if !metadata.is_file() => {
                return Err(format!("{name} is not a file. List a folder with Glob."));
            }
            Ok(metadata) if metadata.len() > MAX_FILE_BYTES => {
                return Err(format!("{name} is larger than 64 MiB. Search it with Grep."));
            }
            Ok(_) => Some(fs::read(&path).map_err(|error| error.to_string())?),
        };
        Ok(Self { path, name, bytes })
    }

    fn existing(&self) -> Result<&[u8], String> {
        self.bytes.as_deref().ok_or_else(|| format!("There is no file {}.", self.name))
    }

    fn note_seen(&self, bytes: &[u8], history: &mut History) -> Result<(), String> {
        history
            .push(Entry::Saw { path: self.name.clone(), hash: hash(bytes) })
            .map_err(|error| error.to_string())
    }

    fn ensure_unchanged(&self, history: &History) -> Result<(), String> {
        if let (Some(seen), Some(bytes)) = (history.seen(&self.name), &self.bytes)
            && *seen != hash(bytes)
        {
            return Err(format!("{} has changed since you read it. Read it again.", self.name));
        }
        Ok(())
    }

    fn save(&self, bytes: &[u8], history: &mut History) -> Result<(), String> {
        if let Some(folder) = self.path.parent() {
            fs::create_dir_all(folder).map_err(|error| error.to_string())?;
        }
        fs::write(&self.path, bytes).map_err(|error| error.to_string())?;
        self.note_seen(bytes, history)
    }

    /// `text` with this file's line endings.
    fn in_style(&self, text: &str) -> String {
        let count =
            |ending: &str| self.bytes.as_deref().unwrap_or_default().find_iter(ending).count();
        if count("\r\n") * 2 > count("\n") {
            text.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            text.to_owned()
        }
    }
}

fn hash(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}

fn is_wide(bytes: &[u8]) -> bool {
    encoding_rs::Encoding::for_bom(bytes)
        .is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8)
}

pub fn read(call: &Read, context: &JobContext<'_>, history: &mut History) -> Said {
    let file = File::open(&call.file_path, context)?;
    let bytes = file.existing()?;
    let (text, _) = decode(bytes);
    if rota_core::text::head(&text, 8_000).contains('\0') {
        return Err(format!("{} is a binary file of {} bytes.", file.name, bytes.len()));
    }
    file.note_seen(bytes, history)?;
    let (first, total) = (call.offset.unwrap_or(1).max(1), text.lines().count());
    let (mut shown, mut last) = (String::new(), first - 1);
    let limit = call.limit.filter(|lines| *lines > 0).unwrap_or(SHOWN_LINES);
    for line in text.lines().skip(first - 1).take(limit) {
        if shown.len() > SHOWN_BYTES - 2 * SHOWN_LINE_BYTES {
            break;
        }
        last += 1;
        let kept = rota_core::text::head(line, SHOWN_LINE_BYTES);
        let mark = if kept.len() < line.len() { " [cut]" } else { "" };
        shown.push_str(&format!("{last}\t{kept}{mark}\n"));
    }
    if last < total || shown.is_empty() {
        shown.push_str(&format!("[The file has {total} lines.]"));
    }
    Ok(shown)
}

pub fn edit(call: &Edit, context: &JobContext<'_>, history: &mut History) -> Said {
    let file = File::open(&call.file_path, context)?;
    let bytes = file.existing()?;
    file.ensure_unchanged(history)?;
    if call.old_string.is_empty() || call.old_string == call.new_string {
        return Err("old_string must have text, and differ from new_string.".to_owned());
    }
    if is_wide(bytes) {
        return Err(format!("{} is UTF-16, which Edit would damage.", file.name));
    }
    let styled = file.in_style(&call.old_string);
    let (old, new) = if bytes.contains_str(&styled) {
        (styled, file.in_style(&call.new_string))
    } else {
        (call.old_string.clone(), call.new_string.clone())
    };
    if bytes.to_str().is_err() && !new.is_ascii() {
        return Err(format!("{} is not UTF-8, so only ASCII can be put into it.", file.name));
    }
    let places: Vec<usize> = bytes.find_iter(&old).collect();
    match places.len() {
        0 => Err(miss(&decode(bytes).0, &call.old_string)),
        count @ 2.. if call.replace_all != Some(true) => {
            let lines =
                places.iter().take(10).map(|place| bytes[..*place].find_iter("\n").count() + 1);
            Err(format!(
                "old_string occurs {count} times, from line {}. Give more of the text around it, or set replace_all.",
                rota_core::text::some_of(lines)
            ))
        }
        count => file
            .save(&bytes.replace(old, new), history)
            .map(|()| format!("Made {}.", rota_core::text::count(count, "replacement"))),
    }
}

/// Shows the place that is most like what was looked for.
fn miss(text: &str, wanted: &str) -> String {
    let first = headline(wanted, 200);
    let likeness = |line: &str| strsim::sorensen_dice(&headline(line, 200), &first);
    let nearest = text
        .lines()
        .take(50_000)
        .map(likeness)
        .enumerate()
        .max_by(|(a, x), (b, y)| x.total_cmp(y).then(b.cmp(a)));
    let Some((start, _)) = nearest.filter(|(_, likeness)| *likeness > 0.5) else {
        return "old_string is not in the file, nor anything like it.".to_owned();
    };
    let lines = text.lines().enumerate().skip(start).take(wanted.lines().count().min(20));
    lines.fold("old_string is not in the file; it must match exactly, spaces included. The nearest text is:".to_owned(), |all, (index, line)| {
        format!("{all}\n{}\t{}", index + 1, rota_core::text::head(line, SHOWN_LINE_BYTES))
    })
}

pub fn write(call: &Write, context: &JobContext<'_>, history: &mut History) -> Said {
    let file = File::open(&call.file_path, context)?;
    file.ensure_unchanged(history)?;
    let bytes = file.bytes.as_deref().unwrap_or_default();
    if !bytes.is_empty() && bytes != call.content.as_bytes() && history.seen(&file.name).is_none() {
        return Err(format!("{} exists. Read it before you replace it.", file.name));
    }
    if bytes.to_str().is_err() {
        return Err(format!("{} is not UTF-8, and Write would damage it. Use Edit.", file.name));
    }
    let mark = if bytes.starts_with("\u{feff}".as_bytes()) && !call.content.starts_with('\u{feff}')
    {
        "\u{feff}"
    } else {
        ""
    };
    file.save((mark.to_owned() + &file.in_style(&call.content)).as_bytes(), history)
        .map(|()| "Written.".to_owned())
}
