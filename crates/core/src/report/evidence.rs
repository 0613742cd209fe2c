//! Checks what a report cites, so that one agent's error does not become the next one's fact.

use serde_json::Value;

pub(super) const UNVERIFIED: &str = " (unverified)";

/// The start of the log entry for a report that was sent back to its agent.
pub const REFUSAL: &str = "its evidence was rejected";

/// A command that is only an argument of one of these has not been run.
const MENTIONING: [&str; 12] =
    ["grep", "rg", "echo", "printf", "cat", "ls", "head", "tail", "sed", "which", "pgrep", "#"];

/// What can be cited.
pub trait Sources {
    /// The text of a file in the commit at hand; empty for a folder.
    fn file(&self, path: &str) -> Option<String>;
    /// The text of a page that was fetched.
    fn page(&self, url: &str) -> Option<String>;
    /// Whether the agent has run this command. True where that is not kept track of.
    fn has_run(&self, _command: &str) -> bool {
        true
    }
}

/// Whether each part of `cited` is among the commands that were run, or is a part of one.
pub fn is_among(cited: &str, commands: &[String]) -> bool {
    let plain = |text: &str| {
        format!(
            " {} ",
            text.replace([';', '(', ')'], " ").split_whitespace().collect::<Vec<_>>().join(" ")
        )
    };
    let run: Vec<String> =
        commands.iter().map(|it| plain(&it.replace(['\n', ';'], " && "))).collect();
    let runs = |command: &String, part: &str| {
        command.match_indices(part).any(|(start, _)| {
            let before = command[..start].rsplit(['&', '|']).next().unwrap_or_default();
            before.split_whitespace().next().is_none_or(|program| !MENTIONING.contains(&program))
        })
    };
    let parts = cited.split(['\n', ';']).flat_map(|line| line.split("&&"));
    parts
        .filter(|part| !part.trim().is_empty())
        .all(|part| run.iter().any(|command| runs(command, &plain(part))))
}

/// Marks each citation in a report's arguments that does not hold, and says what is wrong with each.
pub fn check(arguments: &mut Value, sources: &dyn Sources) -> Vec<String> {
    let mut faults = Vec::new();
    for source in arguments.get_mut("sources").and_then(Value::as_array_mut).into_iter().flatten() {
        let Some(name) = source.as_str().map(str::to_owned) else { continue };
        let fault = match crate::text::urls(&name).next() {
            Some(url) => page_fault(url, None, sources),
            None => file_fault(&name, None, None, sources),
        };
        if let Some(fault) = fault {
            *source = format!("{name}{UNVERIFIED}").into();
            faults.push(fault);
        }
    }
    check_within(arguments, sources, &mut faults);
    faults.dedup();
    faults
}

fn check_within(value: &mut Value, sources: &dyn Sources, faults: &mut Vec<String>) {
    let text = |key: &str| value[key].as_str().filter(|text| !text.trim().is_empty());
    // A quote beside a command is that command's output, so it is not looked for in a file.
    let file_quote = if text("command").is_some() { None } else { text("quote") };
    let fault = match (text("url"), text("file")) {
        (Some(url), _) => page_fault(url, text("quote"), sources),
        (_, Some(file)) => file_fault(file, value["line"].as_u64(), file_quote, sources),
        _ => file_quote.map(|_| "a quotation has no file, url or command".to_owned()),
    };
    let not_run = text("command").filter(|command| !sources.has_run(command));
    let fault = fault.or(not_run.map(|command| {
        format!(
            "`{}` was never run, or not since your last interruption",
            crate::text::headline(command, 80)
        )
    }));
    if let Some(fault) = fault {
        value["unverified"] = true.into();
        faults.push(fault);
    }
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(|item| check_within(item, sources, faults))
        }
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| check_within(field, sources, faults))
        }
        _ => {}
    }
}

/// Like [`check`], for each `path:line` in prose. With `all_paths`, a path with no line counts too.
pub fn check_text(text: &mut String, all_paths: bool, sources: &dyn Sources) -> Vec<String> {
    let mut faults = Vec::new();
    for word in text
        .split(|c: char| c.is_whitespace() || "`'\"(),;*<>".contains(c))
        .filter(|word| !word.contains("://"))
    {
        let word = word.trim_end_matches(['.', ':']);
        let (path, rest) = word.split_once(':').unwrap_or((word, ""));
        let line =
            rest.split(|c: char| !c.is_ascii_digit()).next().and_then(|digits| digits.parse().ok());
        let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
        let is_file = extension.starts_with(|c: char| c.is_ascii_alphabetic())
            && extension.chars().all(char::is_alphanumeric);
        let is_host = !path.contains('/')
            && ["com", "org", "net", "io", "dev", "local", "internal"].contains(&extension);
        if is_file && !is_host && (line.is_some() || (all_paths && path.contains('/'))) {
            faults.extend(
                file_fault(path, line, None, sources).filter(|fault| !faults.contains(fault)),
            );
        }
    }
    if !faults.is_empty() {
        text.push_str(&format!("\n\nUnverified: {}.", faults.join("; ")));
    }
    faults
}

fn file_fault(
    path: &str,
    line: Option<u64>,
    quote: Option<&str>,
    sources: &dyn Sources,
) -> Option<String> {
    let Some(text) = sources.file(path) else { return Some(format!("there is no file {path}")) };
    match line {
        Some(line) if line > text.lines().count().max(1) as u64 => {
            Some(format!("{path} has no line {line}"))
        }
        _ => quote_fault(path, &text, quote?),
    }
}

fn page_fault(url: &str, quote: Option<&str>, sources: &dyn Sources) -> Option<String> {
    let Some(markdown) = sources.page(url) else { return Some(format!("{url} was never fetched")) };
    // A quotation of a page leaves out the addresses of its links.
    let words = pulldown_cmark::Parser::new(&markdown).filter_map(|event| match event {
        pulldown_cmark::Event::Text(text) | pulldown_cmark::Event::Code(text) => {
            Some(text.into_string())
        }
        _ => None,
    });
    quote_fault(url, &markdown, quote?)
        .and_then(|_| quote_fault(url, &words.collect::<String>(), quote?))
}

/// Spacing, markup and the style of quotation marks do not count.
fn quote_fault(name: &str, text: &str, quote: &str) -> Option<String> {
    let bare = |text: &str| {
        text.chars()
            .filter(|c| !c.is_whitespace() && !"*_`\\\"'‘’“”".contains(*c))
            .collect::<String>()
    };
    (!bare(text).contains(&bare(quote)))
        .then(|| format!("{name} does not say \"{}\"", crate::text::headline(quote, 80)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    struct Known;

    impl Sources for Known {
        fn file(&self, path: &str) -> Option<String> {
            (path == "src/a.rs").then(|| "let a = 1;\nlet b  = 2;\n".to_owned())
        }

        fn page(&self, url: &str) -> Option<String> {
            (url == "https://a.example/")
                .then(|| "It is [very](https://x.example) **fast**.".to_owned())
        }
    }

    #[test]
    fn only_false_citations_are_marked() {
        let sound = json!([{ "file": "src/a.rs", "line": 2, "quote": "let b = 2;" }, { "url": "https://a.example/", "quote": "is very fast" }, { "command": "x", "quote": "y" }]);
        let false_ones = json!([{ "file": "b.rs" }, { "file": "src/a.rs", "line": 3 }, { "file": "src/a.rs", "quote": "b = 3" }, { "url": "https://b.example/" }, { "quote": "y" }]);
        let mut report = json!({ "sources": ["A (https://a.example/)", "https://c.example/"], "sound": sound, "false": false_ones });
        assert_eq!(check(&mut report, &Known).len(), 6);
        assert_eq!(
            (&report["sound"], &report["sources"][1]),
            (&sound, &json!("https://c.example/ (unverified)"))
        );
        assert!(
            report["false"]
                .as_array()
                .unwrap()
                .iter()
                .all(|evidence| evidence["unverified"] == true)
        );
    }

    #[test]
    fn a_command_that_is_only_mentioned_has_not_been_run() {
        let after = |command: &str| is_among("npm start", &[command.to_owned()]);
        assert!(after("cd web; PORT=1 timeout 5 npm start & sleep 1") && after("ls\nnpm start"));
        assert!(!after("grep -c npm start README.md") && !after("ls && echo npm start"));
    }

    #[test]
    fn prose_is_checked_for_places() {
        let text = "See `src/a.rs:1-2`, src/a.rs:9 and lib/b.rs, e.g. on example.com:80 in v1.2:3 and/or http://x/y.rs:1.";
        assert_eq!(check_text(&mut text.to_owned(), false, &Known), ["src/a.rs has no line 9"]);
        assert_eq!(
            check_text(&mut text.to_owned(), true, &Known),
            ["src/a.rs has no line 9", "there is no file lib/b.rs"]
        );
    }
}
