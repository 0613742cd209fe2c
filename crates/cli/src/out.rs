//! All printing. Data goes to stdout and the rest to stderr, and no text can steer the terminal.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use console::style;
use rota_core::text::inert;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// A reader that has gone away is no error, and must not end a run.
fn write(mut stream: impl Write, bytes: &[u8]) {
    if stream.write_all(bytes).and_then(|()| stream.flush()).is_err() {
        IS_CLOSED.store(true, Ordering::Relaxed);
    }
}

/// Whether a reader has gone away, so that there is no point in printing more.
pub fn is_closed() -> bool {
    IS_CLOSED.load(Ordering::Relaxed)
}

pub fn data(text: &str) {
    write(std::io::stdout().lock(), format!("{}\n", inert(text.trim_end_matches('\n'))).as_bytes());
}

pub fn json(value: &impl serde::Serialize) {
    data(&to_json(value));
}

/// JSON escapes the lowest control characters by itself. The others are escaped here.
pub fn to_json(value: &impl serde::Serialize) -> String {
    let text = serde_json::to_string(value).unwrap_or_default();
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if rota_core::text::steers_terminal(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// A patch stays byte for byte as it is, unless it is going to a terminal.
pub fn patch(bytes: &[u8]) {
    if !console::Term::stdout().is_term() {
        return write(std::io::stdout().lock(), bytes);
    }
    let coloured = |line: &str| {
        let styled = match line.chars().next() {
            Some('+') => style(line).green(),
            Some('-') => style(line).red(),
            Some('@') => style(line).cyan(),
            _ => style(line),
        };
        format!("{styled}\n")
    };
    let text: String = inert(&String::from_utf8_lossy(bytes)).lines().map(coloured).collect();
    write(std::io::stdout().lock(), text.as_bytes());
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
