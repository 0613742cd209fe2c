//! Reads git's patch into files and numbered lines.

#[derive(Default)]
pub struct File<'a> {
    pub path: String,
    /// What git says of it, such as a new mode.
    pub facts: Vec<&'a str>,
    pub rows: Vec<Row<'a>>,
    /// Git's names for its two versions.
    pub versions: &'a str,
    pub bytes: usize,
}

#[derive(Debug, PartialEq)]
pub enum Row<'a> {
    Gap(&'a str),
    /// A removed line has only its old number, and an added one only its new.
    Line {
        old: Option<u32>,
        new: Option<u32>,
        text: &'a str,
    },
}

/// Git puts a name with odd characters in quotes, as C would.
fn unquote(name: &str) -> String {
    gix_quote::ansi_c::undo(name.into()).map_or(name.to_owned(), |(name, _)| name.to_string())
}

/// The second of the two names in a file's first line.
fn new_path(names: &str) -> String {
    match names.rfind(" \"b/").filter(|_| names.ends_with('"')) {
        Some(place) => unquote(&names[place + 1..]).replacen("b/", "", 1),
        None => names.rsplit_once(" b/").map_or(names, |(_, path)| path).to_owned(),
    }
}

pub fn parse(patch: &str) -> Vec<File<'_>> {
    let (mut files, mut old, mut new): (Vec<File<'_>>, u32, u32) = (Vec::new(), 0, 0);
    for line in patch.lines() {
        if let Some(names) = line.strip_prefix("diff --git ") {
            files.push(File { path: new_path(names), ..File::default() });
            continue;
        }
        let Some(file) = files.last_mut() else { continue };
        file.bytes += line.len() + 1;
        let next = |number: &mut u32| Some(std::mem::replace(number, number.saturating_add(1)));
        let row = match line.split_at_checked(1) {
            Some(("@", _)) => {
                let mut starts = line.split(' ').skip(1).map(|range| {
                    range.split(',').next().and_then(|start| start.get(1..)?.parse().ok())
                });
                old = starts.next().flatten().unwrap_or(0);
                new = starts.next().flatten().unwrap_or(0);
                Row::Gap(line)
            }
            _ if file.rows.is_empty() => {
                if let Some(path) = line.strip_prefix("+++ b/") {
                    file.path = path.trim_end_matches('\t').to_owned();
                }
                file.versions = line.strip_prefix("index ").unwrap_or(file.versions);
                let dull = ["index ", "--- ", "+++ ", "similarity ", "rename to "];
                if !dull.iter().any(|start| line.starts_with(start)) {
                    file.facts.push(line);
                }
                continue;
            }
            Some(("+", text)) => Row::Line { old: None, new: next(&mut new), text },
            Some(("-", text)) => Row::Line { old: next(&mut old), new: None, text },
            Some((" ", text)) => Row::Line { old: next(&mut old), new: next(&mut new), text },
            _ => Row::Gap(line),
        };
        file.rows.push(row);
    }
    files
}

impl File<'_> {
    /// How many lines it adds, and how many it removes.
    pub fn counts(&self) -> (usize, usize) {
        let added =
            self.rows.iter().filter(|row| matches!(row, Row::Line { old: None, .. })).count();
        (added, self.rows.iter().filter(|row| matches!(row, Row::Line { new: None, .. })).count())
    }

    pub fn old_path(&self) -> Option<String> {
        self.facts.iter().find_map(|fact| fact.strip_prefix("rename from ")).map(unquote)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_look_like_headers_stay_lines() {
        let files = parse(
            "diff --git a/a b/c b/a b/c\n--- a/a b/c\t\n+++ b/a b/c\t\n@@ -7,2 +9 @@\n--- x\n+++ b/y\n same\n",
        );
        assert_eq!(files[0].path, "a b/c");
        assert_eq!(parse(r#"diff --git "a/\"\303\251" "b/\"\303\251""#)[0].path, "\"é");
        let line = |old, new, text| Row::Line { old, new, text };
        assert_eq!(
            files[0].rows[1..],
            [
                line(Some(7), None, "-- x"),
                line(None, Some(9), "++ b/y"),
                line(Some(8), Some(10), "same")
            ]
        );
    }
}
