//! All output. Tables go to stdout, and the rest to stderr.

use std::io::{Write, stderr, stdout};

pub fn data(text: &str) {
    let _ = writeln!(stdout(), "{text}");
}

pub fn problem(text: &str) {
    let _ = writeln!(stderr(), "error: {text}");
}
