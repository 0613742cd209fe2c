//! The files that many tasks add to.

use rota_core::config::Settings;

use crate::board::TestBoard;

#[test]
fn tasks_that_share_only_such_files_run_together() {
    let cases = [
        ("CHANGELOG.md", 2),
        ("web/package.json", 2),
        ("Cargo.lock", 2),
        ("src/mod.rs", 2),
        ("src/main.rs", 1),
        ("changes", 1),
    ];
    for (shared, running) in cases {
        let tasks = ["a", "b"].map(|id| format!("{id}, files: [{id}.rs, {shared}]"));
        let test = TestBoard::of(&[&tasks[0], &tasks[1]], Settings::default());
        assert_eq!(test.running().len(), running, "{shared}");
    }
}
