//! Reads `tox.ini` and `setup.cfg`, in which a value goes on over indented lines.

fn heading(line: &str) -> Option<&str> {
    Some(line.strip_prefix('[')?.rsplit_once(']')?.0)
}

pub(super) fn headings(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(heading)
}

/// The keys of a section with their values. Each line of a value ends in a line break.
pub(super) fn entries<'a>(text: &'a str, name: &str) -> Vec<(&'a str, String)> {
    let lines = text.lines().skip_while(|line| heading(line) != Some(name)).skip(1);
    let mut entries: Vec<(&str, String)> = Vec::new();
    let mut key_indent = usize::MAX;
    for line in lines.take_while(|line| heading(line).is_none()) {
        let indent = line.len() - line.trim_start().len();
        let mut line = line.split(" #").next().unwrap_or(line).trim();
        if line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((key, value)) = line.split_once(['=', ':']).filter(|_| indent <= key_indent) {
            entries.push((key.trim(), String::new()));
            (key_indent, line) = (indent, value.trim());
        }
        if let Some((_, value)) = entries.last_mut().filter(|_| !line.is_empty()) {
            *value += &line.strip_suffix('\\').map_or(format!("{line}\n"), str::to_owned);
        }
    }
    entries
}

pub(super) fn value(text: &str, section: &str, key: &str) -> Option<String> {
    entries(text, section)
        .into_iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(key))
        .map(|(_, value)| value)
}
