//! All printing. Data goes to stdout and the rest to stderr, and no text can steer the terminal.

use std::io::Write;

use console::style;
use rota_core::text::inert;

/// A reader that has gone away is no error, and must not end a run.
fn write(mut stream: impl Write, bytes: &[u8]) {
    let _ = stream.write_all(bytes).and_then(|()| stream.flush());
}

pub fn data(text: &str) {
    write(std::io::stdout().lock(), format!("{}\n", inert(text.trim_end_matches('\n'))).as_bytes());
}

pub fn json(value: &impl serde::Serialize) {
    data(&to_json(value));
}

/// JSON escapes the lowest control characters by itself. The others are escaped here.
fn to_json(value: &impl serde::Serialize) -> String {
    let text = serde_json::to_string(value).unwrap_or_default();
    text.chars()
        .map(|c| {
            if rota_core::text::steers_terminal(c) {
                format!("\\u{:04x}", u32::from(c))
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// A patch stays byte for byte as it is, unless it is going to a terminal.
pub fn patch(bytes: &[u8]) {
    if !console::Term::stdout().is_term() {
        return write(std::io::stdout().lock(), bytes);
    }
    for line in inert(&String::from_utf8_lossy(bytes)).lines() {
        let styled = match line.chars().next() {
            Some('+') => style(line).green(),
            Some('-') => style(line).red(),
            Some('@') => style(line).cyan(),
            _ => style(line),
        };
        write(std::io::stdout().lock(), format!("{styled}\n").as_bytes());
    }
}

pub fn progress(text: &str) {
    prompt(&format!("{}\n", text.trim_end_matches('\n')));
}

/// With no end of line.
pub fn prompt(text: &str) {
    write(std::io::stderr().lock(), inert(text).as_bytes());
}

fn labelled(label: console::StyledObject<&str>, text: &str) {
    write(
        std::io::stderr().lock(),
        format!("{} {}\n", label.for_stderr().bold(), inert(text)).as_bytes(),
    );
}

pub fn error(text: &str) {
    labelled(style("error:").red(), text);
}

pub fn warning(text: &str) {
    labelled(style("warning:").yellow(), text);
}

pub fn hint(text: &str) {
    labelled(style("hint:").cyan(), text);
}

pub fn bell() {
    if console::Term::stderr().is_term() {
        write(std::io::stderr().lock(), b"\x07");
    }
}
