//! All printing. Data goes to stdout and the rest to stderr, and no text can steer the terminal.

use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use console::style;
use rota_core::text::inert;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);
static FAILURE: OnceLock<std::io::Error> = OnceLock::new();

/// Returns a write's error, unless it is a closed pipe. It never panics, which would end a run.
fn write(mut stream: impl Write, bytes: &[u8]) -> Option<std::io::Error> {
    let error = stream.write_all(bytes).and_then(|()| stream.flush()).err()?;
    IS_CLOSED.store(true, Ordering::Relaxed);
    Some(error).filter(|error| error.kind() != std::io::ErrorKind::BrokenPipe)
}

fn to_stdout(bytes: &[u8]) {
    if let Some(error) = write(std::io::stdout().lock(), bytes) {
        let _ = FAILURE.set(error);
    }
}

fn to_stderr(text: &str) {
    write(std::io::stderr().lock(), text.as_bytes());
}

/// Why data was not all written, as on a full disk.
pub fn failure() -> Option<&'static std::io::Error> {
    FAILURE.get()
}

/// Whether a reader has gone away, so that there is no point in printing more.
pub fn is_closed() -> bool {
    IS_CLOSED.load(Ordering::Relaxed)
}

pub fn data(text: &str) {
    to_stdout(format!("{}\n", inert(text.trim_end_matches('\n'))).as_bytes());
}

/// JSON escapes the lowest control characters by itself. The others are escaped here.
pub fn json(value: &impl serde::Serialize) {
    let text = serde_json::to_string(value).unwrap_or_default();
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if rota_core::text::steers_terminal(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    data(&escaped);
}

/// A patch stays byte for byte as it is, unless it is going to a terminal.
pub fn patch(bytes: &[u8]) {
    if !console::Term::stdout().is_term() {
        return to_stdout(bytes);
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
    to_stdout(text.as_bytes());
}

pub fn progress(text: &str) {
    prompt(&format!("{}\n", text.trim_end_matches('\n')));
}

/// Prints to stderr with no newline.
pub fn prompt(text: &str) {
    to_stderr(&inert(text));
}

fn labelled(label: console::StyledObject<&str>, text: &str) {
    to_stderr(&format!("{} {}\n", label.for_stderr().bold(), inert(text)));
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
        to_stderr("\x07");
    }
}
