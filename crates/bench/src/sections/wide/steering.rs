//! The commands that change a run or the project, in an order in which each has work to do.

use rota_script::Model;

use super::Times;
use crate::Result;
use crate::stats::timed;
use crate::world::{World, output, output_with_code};

/// Each with its exit code. They begin with a run whose task `big` waits for approval.
const COMMANDS: [(&str, i32); 15] = [
    ("add Wait --after big", 0),
    ("reject big", 0),
    ("retry big", 0),
    ("resume", 3),
    ("approve big", 0),
    ("stop", 0),
    // The tasks after `big` cannot be paid for, so this only lands it.
    ("resume --daily-budget 0.0001", 3),
    // It pushes, and `gh` then gives up, since the remote is a folder.
    ("pr --partial", 1),
    ("merge --partial", 0),
    ("revise Again --daily-budget 0.0001", 3),
    ("clean", 0),
    ("playbooks", 0),
    ("trust", 0),
    ("init --roster", 0),
    // This model finds no planted bug.
    ("eval planted-bug --repeat 1 --with runner=api", 1),
];

pub fn times(world: &World, model: &Model, run: &str) -> Result<Times> {
    let remote = "git init -q --bare ../remote; git remote add origin ../remote";
    output(world.command("sh").args(["-ec", remote]))?;
    let time = |(line, code): (&str, i32)| {
        let mut command = world.command_on(model, &world.rota);
        command.args(["--run", run]).args(line.split(' '));
        Ok((format!("`{line}`"), timed(|| output_with_code(&mut command, code))?))
    };
    COMMANDS.into_iter().map(time).collect()
}

/// For the latest run, which is finished. The person commits a file meanwhile.
pub fn sync_and_discard(world: &World, model: &Model) -> Result<Times> {
    output(
        world
            .command("sh")
            .args(["-ec", "echo mine > mine.txt; git add mine.txt; git commit -qm Mine"]),
    )?;
    let time = |line: &str| {
        let seconds = timed(|| output(world.command_on(model, &world.rota).args(line.split(' '))))?;
        Ok((format!("`{line}`"), seconds))
    };
    ["sync", "discard --yes"].into_iter().map(time).collect()
}
