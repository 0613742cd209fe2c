//! Every playbook, command, MCP tool and page, on a small project and on a large one.

mod interfaces;
mod model;
mod steering;

use rota_script::Model;
use serde_json::{Value, json};

use crate::Result;
use crate::options::Options;
use crate::rota::{Rota, Runner};
use crate::stats::timed;
use crate::table::{Unit, table};
use crate::world::{World, output, output_with_code};

const PLAYBOOKS: &str =
    "feature team recon sweep review refute audit-deps debug research draft tidy";
const COMMANDS: [&str; 12] = [
    "roles",
    "lint",
    "doctor",
    "status",
    "status --all",
    "log",
    "log big",
    "diff big",
    "cost",
    "memory search file",
    "web --export ../page.html",
    "send big Hello",
];

struct Size {
    files: usize,
    roles: usize,
    /// Of 50 bytes each.
    diff_lines: usize,
    dependencies: usize,
    check_bytes: usize,
    tasks: usize,
    messages: usize,
}

const SMALL: Size = Size {
    files: 12,
    roles: 1,
    diff_lines: 20,
    dependencies: 1,
    check_bytes: 1_000,
    tasks: 3,
    messages: 1,
};
const LARGE: Size = Size {
    files: 5_000,
    roles: 1_000,
    diff_lines: 200_000,
    dependencies: 50,
    check_bytes: 100_000_000,
    tasks: 5_000,
    messages: 10_000,
};

/// What was timed, and its seconds.
type Times = Vec<(String, f64)>;

pub fn measure(options: &Options) -> Result<String> {
    let small = times(options, &SMALL)?;
    let large = times(options, &LARGE)?;
    let mut rows = Vec::new();
    for ((what, small), (_, large)) in small.into_iter().zip(large) {
        rows.push([what, Unit::Seconds.show(small), Unit::Seconds.show(large)]);
    }
    Ok(table(["What", "Small", "Large"], &rows))
}

fn times(options: &Options, size: &Size) -> Result<Times> {
    let world = World::new(options, size.files)?;
    let writes_diff =
        format!("seq -f 'value_%06g = compute(1, \"some text\")  # A remark' {}", size.diff_lines);
    furnish(&world, size, &writes_diff)?;
    let (rota, model) = (Rota::new(&world, Runner::Api), model::start(&writes_diff)?);
    let mut times = Times::new();
    for name in PLAYBOOKS.split(' ') {
        let run = rota.start(&model, &["--yes", "--playbook", name, "Is it so?"])?;
        times.push((format!("`--playbook {name}`"), run.finish()?.wall));
        if name == "debug" {
            let mut fix = world.command_on(&model, &world.rota);
            let seconds = timed(|| output(fix.args(["fix", "--yes", "--include-dirty"])))?;
            times.push(("`fix`, after `debug`".to_owned(), seconds));
        } else if name == "feature" {
            times.extend(steering::sync_and_discard(&world, &model)?);
        }
    }
    let seconds = timed(|| hold_a_run(&world, &model, size))?;
    times.push(("`run --plan`, up to an approval".to_owned(), seconds));
    queue_messages(&world, size.messages)?;
    let seconds = timed(|| rota.ask(&["send", "big", "Hello"]))?;
    times.push(("Delivering the messages".to_owned(), seconds));
    for command in COMMANDS {
        let run = || output(world.command_on(&model, &world.rota).args(command.split(' ')));
        times.push((format!("`{}`", command.trim_end_matches(" ../page.html")), timed(run)?));
    }
    let run = rota.status("run")?;
    times.extend(interfaces::page(&world, &run)?);
    times.extend(interfaces::mcp(&world, &model)?);
    times.extend(steering::times(&world, &model, &run)?);
    Ok(times)
}

/// Commits the roles, and leaves the diff and the new dependencies uncommitted.
fn furnish(world: &World, size: &Size, writes_diff: &str) -> Result<()> {
    for number in 0..size.roles {
        let keys = format!("name: r{number}\ndescription: Does thing {number}.\ntools: Read");
        let text = format!("---\n{keys}\n---\n{}", "Take care. ".repeat(250));
        world.write(&format!("project/.claude/agents/r{number}.md"), &text)?;
    }
    world.write("project/drafts/post/old.md", "---\ntitle: Old\n---\n")?;
    let script = format!("git add -A; git commit -qm More; {writes_diff} > new.py");
    output(world.command("sh").args(["-ec", &script]))?;
    // The dependencies are made up, so nothing may try to install them.
    world.write("home/.config/rota/config.toml", "setup = \"\"\n")?;
    let named = (0..size.dependencies).map(|number| (format!("d{number}"), json!("1.0.0")));
    let manifest = json!({ "dependencies": named.collect::<serde_json::Map<_, _>>() });
    world.write("project/web/package.json", &manifest.to_string()).map(drop)
}

/// One task makes the diff, passes the check and waits for approval. The others come after it.
fn hold_a_run(world: &World, model: &Model, size: &Size) -> Result<()> {
    let check = format!("yes some output | head -c {}", size.check_bytes);
    let big = json!({ "id": "big", "brief": "Write.", "review": "none", "approve": true, "check": check });
    let later =
        (1..size.tasks).map(|n| json!({ "id": format!("t{n}"), "brief": "Wait.", "after": "big" }));
    let tasks: Vec<Value> = [big].into_iter().chain(later).collect();
    world.write("plan.json", &json!({ "tasks": tasks }).to_string())?;
    let mut command = world.command_on(model, &world.rota);
    output_with_code(command.args(["run", "--runner=api", "--plan=../plan.json"]), 3).map(drop)
}

/// As if they had been sent to a supervisor that died.
fn queue_messages(world: &World, count: usize) -> Result<()> {
    let send = json!({ "Send": { "to": "big", "text": "A message.", "by": "Person" } });
    let insert = "WITH RECURSIVE each(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM each WHERE n < ?1)
        INSERT INTO commands (run, command) SELECT (SELECT id FROM runs ORDER BY number DESC), ?2 FROM each";
    let store = rusqlite::Connection::open(world.state.join("rota.db"))?;
    Ok(store.execute(insert, (i64::try_from(count)?, send.to_string())).map(drop)?)
}
