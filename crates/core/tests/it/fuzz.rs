//! Damaged and oversized files get an error, never a panic.

use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed};
use rota_core::config::Config;
use rota_core::eval::{Case, STARTERS};
use rota_core::plan::Draft;
use rota_core::role::{BUILT_IN_FILES, Role};

const PIECES: [&str; 24] = [
    "---",
    "\n---\n",
    "\r",
    "\n",
    "\t",
    ": ",
    "\"",
    "'",
    "[",
    "{",
    "&a ",
    "*a",
    "|",
    ">-",
    "#",
    "é",
    "漢",
    "\u{feff}",
    "\u{2028}",
    "(",
    "\\",
    "- ",
    "rota:\n  ",
    "tools: ",
];

proptest! {
    #![proptest_config(Cases { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Cases::default() })]

    #[test]
    fn a_damaged_file_is_read_or_refused_at_one_of_its_lines(
        seed in prop::sample::select([&BUILT_IN_FILES[..], &STARTERS[..]].concat()),
        edits in prop::collection::vec((0..260_usize, 0..6_usize, prop::sample::select(&PIECES[..])), 1..8),
    ) {
        let mut text = seed.1.to_owned();
        for (at, length, piece) in edits {
            text.replace_range(text.floor_char_boundary(at)..text.floor_char_boundary(at + length), piece);
        }
        let problems = [Role::parse(&text, "a.md").err(), Case::parse(&text).err(), Draft::parse(&text).err(), Config::parse(&text).err()];
        for line in problems.iter().flatten().filter_map(|problem| problem.line) {
            prop_assert!(line <= text.split(['\n', '\r']).count() + 1, "line {line} of {text:?}");
        }
    }
}

#[test]
fn one_anchor_may_be_used_often_but_not_to_multiply() {
    let tasks: String = (0..500).map(|id| format!("  - {{ id: {id}, brief: *brief }}\n")).collect();
    assert_eq!(
        Draft::parse(&format!("description: &brief Work.\ntasks:\n{tasks}")).unwrap().ids().count(),
        500
    );

    let levels: String = (1..12)
        .map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(10)))
        .collect();
    let parse = |text: String| {
        rota_core::yaml::parse::<serde_json::Value>(&text, rota_core::yaml::options())
    };
    assert!(parse(format!("a0: &a0 x\n{levels}")).is_err());
    assert!(parse("[".repeat(100_000)).is_err());
}
