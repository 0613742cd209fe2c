//! Reading the files that people write.

use std::io::Read;
use std::path::Path;

use rota_core::Problem;
use serde::de::DeserializeOwned;

const MAX_BYTES: u64 = 16 << 20;

/// Reads prose, which is still of use with a damaged character in it.
pub(super) fn read(file: &Path) -> Result<String, Problem> {
    Ok(decode(file)?.0)
}

/// Reads a file and refuses damaged characters, which could be in a path or a command.
pub fn read_strictly(file: &Path) -> Result<String, Problem> {
    let (text, is_damaged) = decode(file)?;
    let is_bad = |line: &str| (is_damaged && line.contains('\u{fffd}')) || line.contains('\0');
    match text.lines().position(is_bad) {
        Some(index) => Err(Problem::new("this is not UTF-8 text")
            .at(index + 1)
            .in_file(file.display())
            .hint("save the file as UTF-8")),
        None => Ok(text),
    }
}

fn decode(file: &Path) -> Result<(String, bool), Problem> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(file).and_then(|open| open.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    match read {
        Err(error) => Err(Problem::new(format!("cannot be read: {error}"))),
        Ok(length) if length as u64 > MAX_BYTES => {
            Err(Problem::new("is larger than the limit of 16 MiB"))
        }
        Ok(_) => Ok(rota_core::text::decode(&bytes)),
    }
    .map_err(|problem| problem.in_file(file.display()))
}

pub(super) fn json<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    serde_json::from_str(text)
        .map_err(|error| Problem::new(format!("this is not valid JSON: {error}")))
}

/// The YAML and JSON files in `folder`, by name.
pub(crate) fn data_files(folder: &Path) -> Vec<std::path::PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
    files.retain(|file| is_data_file(file));
    files.sort();
    files
}

pub(crate) fn is_data_file(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|it| ending == *it))
}
