//! Small pieces of reading and formatting text, which many modules share.

use std::fmt::Display;

use regex::{Captures, Regex};

/// Compiles one of Rota's own patterns. In it, `^` and `$` are the ends of a line.
pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?m){source}")).expect("the pattern is valid")
}

/// The text of the first group that took part in the match.
pub(crate) fn first_group<'t>(found: &Captures<'t>) -> Option<&'t str> {
    Some(found.iter().skip(1).flatten().next()?.as_str())
}

/// A file's bytes as text: UTF-8, or what its byte order mark says. With it, whether any of them
/// were not text, and were replaced.
pub fn decode(bytes: &[u8]) -> (String, bool) {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    (text.into_owned(), is_damaged)
}

/// The text with the line ends of Windows and of old Macs turned into `\n`.
pub fn unix_lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Dollars, with enough digits that a small cost does not read as nothing.
pub fn usd(amount: f64) -> String {
    if amount > 0.0 && amount < 0.01 {
        format!("${amount:.4}")
    } else {
        format!("${:.2}", amount.abs())
    }
}

/// A cost of which a part may not have been metered.
pub fn cost(known: f64, has_unknown: bool) -> String {
    match has_unknown {
        true if known == 0.0 => "unknown".to_owned(),
        true => format!("{} + unknown", usd(known)),
        false => usd(known),
    }
}

/// `4.2s`, `3m05s`, `1h20m`.
pub fn duration(millis: u64) -> String {
    match millis / 1_000 {
        ..10 => format!("{:.1}s", millis as f64 / 1e3),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3_600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3_600, seconds / 60 % 60),
    }
}

/// A share from 0 to 1.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// A state's name, as a person would write it.
pub fn words(state: impl Display) -> String {
    state.to_string().replace('_', " ")
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few items, and how many more there are.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(12).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The first line with any text, cut to `width` characters.
pub fn headline(text: &str, width: usize) -> String {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    if line.chars().nth(width).is_none() {
        return line.to_owned();
    }
    let cut: String = line.chars().take(width.saturating_sub(1)).collect();
    format!("{}…", cut.trim_end())
}

/// The web addresses in prose.
pub fn urls(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "<>\"".contains(c));
    words.filter_map(|word| {
        let url = word[word.find("https://").or_else(|| word.find("http://"))?..]
            .trim_end_matches(['.', ',', ';', ':', '?', '!']);
        Some(if url.contains('(') { url } else { url.trim_end_matches(')') })
    })
}

/// Whether the path's words say that it is a test, or a test's data.
pub fn is_test_path(path: &str) -> bool {
    const WORDS: [&str; 9] =
        ["test", "tests", "spec", "specs", "conftest", "testdata", "snap", "fixture", "fixtures"];
    path.contains("Test.")
        || path
            .to_lowercase()
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| WORDS.contains(&word))
}

/// At most `bytes` from the start of `text`.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Whether a terminal would act on the character: an escape, or a change of direction.
pub fn steers_terminal(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with nothing that a terminal would act on.
pub fn inert(text: &str) -> String {
    text.replace("\r\n", "\n").replace(steers_terminal, "\u{fffd}")
}

/// A Markdown code block that nothing inside it can close.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_do_not_survive() {
        assert_eq!(inert("a\u{1b}[2Jb\r\n\tc\u{9b}\r"), "a\u{fffd}[2Jb\n\tc\u{fffd}\u{fffd}");
    }

    #[test]
    fn a_fence_outlasts_its_content() {
        assert_eq!(fenced("", "a\n```\nb\n"), "````\na\n```\nb\n````");
    }

    #[test]
    fn headlines_are_cut_at_characters() {
        assert_eq!(headline("\n héllo wörld\nmore", 7), "héllo…");
        assert_eq!(headline("héllo", 5), "héllo");
    }
}
