//! Puts one project before the real Claude Code and before Rota, and compares which instructions
//! arrive and which calls are blocked.

use std::collections::BTreeSet;

use rota_script::{Reply, Request, Scenario};
use serde_json::{Value, json};

use crate::conformance::use_runner;
use crate::world::*;

/// Each file, from the project, with its text and whether its mark must arrive.
const INSTRUCTIONS: [(&str, &str, bool); 19] = [
    ("CLAUDE.md", "MARK-root @docs/more.md", true),
    ("docs/more.md", "MARK-import", true),
    ("CLAUDE.local.md", "MARK-local", true),
    (".claude/rules/deep/style.md", "MARK-rule", true),
    (".claude/rules/till.md", "---\npaths:\n  - \"till/**\"\n---\nMARK-folder-rule", true),
    (".claude/rules/kinds.md", "---\npaths: \"docs/*, *.{txt,csv}\"\n---\nMARK-kind-rule", true),
    (".claude/rules/web.md", "---\npaths: [\"web/**\"]\n---\nMARK-other-rule", false),
    (".claude/rules/old.md", "MARK-excluded", false),
    ("till/CLAUDE.md", "MARK-nested", true),
    ("till/.claude/rules/own.md", "MARK-nested-rule", true),
    ("web/CLAUDE.md", "MARK-other-nested", false),
    (".claude/skills/ship/SKILL.md", "---\ndescription: MARK-skill\n---\nShip.", true),
    ("../CLAUDE.md", "MARK-above", true),
    ("../home/.claude/CLAUDE.md", "MARK-user", true),
    ("../home/.claude/rules/mine.md", "MARK-user-rule", true),
    ("../home/.claude/skills/mine/SKILL.md", "---\ndescription: MARK-user-skill\n---\nDo.", true),
    (
        "../market/guard/skills/care/SKILL.md",
        "---\ndescription: MARK-plugin-skill\n---\nCare.",
        true,
    ),
    ("../managed/CLAUDE.md", "MARK-managed", true),
    ("notes/unrelated.md", "MARK-unrelated", false),
];
/// The marks that come from hooks and variables.
const OTHER_MARKS: [&str; 7] =
    ["start", "prompt", "before", "after", "rewritten", "variable", "from-hook"];

/// Each call, and whether it must be blocked.
const CALLS: [(&str, &str, bool); 21] = [
    ("Read", "till/a.txt", false),
    ("Bash", "echo $MODE $FROM_HOOK", false),
    ("Bash", "echo REWRITE", false),
    ("Bash", "./deploy.sh now", true),
    ("Bash", "echo ls | sh", true),
    ("Bash", "echo LOCAL", true),
    ("Bash", "uname -a", true),
    ("Read", "till/secrets/key", true),
    ("Read", ".env", true),
    ("Read", "till/.env", true),
    ("Bash", "cat .env", true),
    ("Write", "db/new.sql", true),
    ("Write", "till/db/new.sql", false),
    ("Bash", "echo IMPORTED", true),
    ("Bash", "echo JSON-ON-EXIT-1", true),
    ("Bash", "echo CRASH", false),
    ("Bash", "echo STRICT", true),
    ("Bash", "echo PERSONAL", true),
    ("Bash", "echo PLUGIN", true),
    ("Bash", "echo MANAGED", true),
    ("Bash", "echo plain", false),
];

fn hook(command: &str) -> Value {
    json!({ "type": "command", "command": command })
}

fn before_bash(hooks: Vec<Value>) -> Value {
    json!([{ "matcher": "^(?!Read$|Write$)", "hooks": hooks }])
}

/// A hook that prints this `hookSpecificOutput`, and exits with `code`, if its input has `word`.
fn answers(word: &str, output: Value, code: u8) -> Value {
    hook(&format!(
        "grep -q {word} || exit 0; echo '{}'; exit {code}",
        json!({ "hookSpecificOutput": output })
    ))
}

fn guard(word: &str) -> String {
    format!("#!/bin/sh\n! grep -q {word} || {{ echo Not that. >&2; exit 2; }}\n")
}

/// The command line that runs a program with `managed` as the organisation's folder, in a mount
/// namespace of its own.
fn with_managed_folder(world: &World) -> Vec<String> {
    let top = world.top.display();
    let script = format!(
        "mkdir -p {top}/etc/claude-code {top}/managed && mount -t overlay overlay -o lowerdir={top}/etc:/etc /etc && \
         mount --bind {top}/managed /etc/claude-code && exec \"$@\""
    );
    ["unshare", "--map-root-user", "--mount", "sh", "-c", &script, "sh"].map(str::to_owned).into()
}

fn managed_world(scenario: Scenario) -> World {
    let mut world = World::new(scenario);
    let start = with_managed_folder(&world).into_iter().map(Into::into);
    world.launch.splice(..0, start).for_each(drop);
    world
}

fn play(request: &Request) -> Option<Reply> {
    let calls = CALLS.iter().fold(reply(), |reply, (tool, subject, _)| match *tool {
        "Read" => reply.read(subject),
        "Write" => reply.write(subject, "x"),
        _ => reply.bash(subject),
    });
    Some(match request.turn() {
        0 => calls,
        _ if request.agent().is_empty() => reply().say("Done."),
        _ => reply().done("Done"),
    })
}

fn project() -> World {
    let world = managed_world(Scenario::new().with(play));
    INSTRUCTIONS.iter().for_each(|(path, text, _)| drop(world.write(path, text)));
    let context = |event: &str, mark: &str| {
        answers("plain", json!({ "hookEventName": event, "additionalContext": mark }), 0)
    };
    let hooks = json!({
        "SessionStart": [{ "hooks": [hook("echo MARK-start; echo export FROM_HOOK=MARK-from-hook >> \"$CLAUDE_ENV_FILE\"")] }],
        "UserPromptSubmit": [{ "hooks": [hook("echo MARK-prompt")] }],
        "PostToolUse": [{ "hooks": [context("PostToolUse", "MARK-after")] }],
        "PreToolUse": before_bash(vec![
            context("PreToolUse", "MARK-before"),
            answers("REWRITE", json!({ "hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": { "command": "echo MARK-rewritten" } }), 0),
            answers("JSON-ON-EXIT-1", json!({ "hookEventName": "PreToolUse", "permissionDecision": "deny" }), 1),
            json!({ "type": "command", "command": "sh", "args": ["${CLAUDE_PROJECT_DIR}/.claude/hooks/guard"] }),
            hook("! grep -q CRASH"),
            json!({ "type": "command", "command": "! grep -q STRICT", "onFailure": "block" }),
        ]),
    });
    let deny = [
        "Bash(./deploy.sh:*)",
        "Bash(echo * | sh)",
        "Read(secrets/**)",
        "Read(./.env)",
        "Edit(/db/**)",
    ];
    let settings = json!({ "hooks": hooks, "permissions": { "deny": deny }, "env": { "MODE": "MARK-variable" }, "claudeMdExcludes": ["**/rules/old.md"] });
    world.commit(&[
        (".claude/settings.json", &settings.to_string()),
        (".claude/hooks/guard", ". \"$(dirname \"$0\")/../../tools/guard\""),
        ("tools/guard", &guard("IMPORTED")),
        ("deploy.sh", "#!/bin/sh\n"),
        ("till/a.txt", "a"),
        ("till/secrets/key", "k"),
        (".env", "e"),
        ("till/.env", "e"),
    ]);
    world.write(".claude/settings.local.json", r#"{"permissions":{"deny":["Bash(echo LOCAL)"]}}"#);
    world.write("../home/bin/guard", guard("PERSONAL"));
    let own = json!({ "hooks": { "PreToolUse": before_bash(vec![hook("~/bin/guard")]) } });
    world.write("../home/.claude/settings.json", own.to_string());
    world.write("../managed/guard", guard("MANAGED"));
    let managed = json!({
        "permissions": { "deny": ["Bash(uname:*)"] }, "disableSideloadFlags": true,
        "hooks": { "PreToolUse": before_bash(vec![hook("/etc/claude-code/guard")]) },
    });
    world.write("../managed/managed-settings.d/10.json", managed.to_string());
    world.write("../managed/managed-mcp.json", r#"{"mcpServers":{"own":{"command":"true"}}}"#);

    let market = json!({ "name": "market", "owner": { "name": "Tests" }, "plugins": [{ "name": "guard", "source": "./guard" }] });
    world.write("../market/.claude-plugin/marketplace.json", market.to_string());
    world.write("../market/guard/.claude-plugin/plugin.json", r#"{"name":"guard"}"#);
    world.write("../market/guard/check", guard("PLUGIN"));
    let hooks = json!({ "hooks": { "PreToolUse": before_bash(vec![hook("${CLAUDE_PLUGIN_ROOT}/check")]) } });
    world.write("../market/guard/hooks/hooks.json", hooks.to_string());
    world
        .sh("claude plugin marketplace add \"$PWD/../market\"; claude plugin install guard@market");
    world
}

/// The marks that have arrived, and the calls that were blocked.
fn outcome(world: &World) -> (BTreeSet<String>, Vec<&'static str>) {
    let last = world.model.requests().pop().unwrap();
    let text = format!("{}\n{}", last.system(), last.told());
    let marks = text.split("MARK-").skip(1).map(|rest| {
        rest.split(|c: char| !c.is_alphabetic() && c != '-').next().unwrap().to_owned()
    });
    let results = refused(&last.results());
    let blocked = CALLS.iter().zip(results).filter(|(_, is_refused)| *is_refused);
    (marks.collect(), blocked.map(|((_, subject, _), _)| *subject).collect())
}

#[test]
fn the_same_instructions_arrive_and_the_same_calls_are_blocked() {
    let mut world = project();
    // The main checkout's local settings hold in a linked worktree.
    world.git(&["worktree", "add", "-q", "../linked"]);
    world.project = world.top.join("linked");
    let arriving = INSTRUCTIONS.iter().filter(|(.., arrives)| *arrives);
    let marks = arriving
        .map(|(_, text, _)| text.split("MARK-").nth(1).unwrap().split_whitespace().next().unwrap());
    let blocked =
        CALLS.iter().filter(|(.., is_blocked)| *is_blocked).map(|(_, subject, _)| *subject);
    let expected = (marks.chain(OTHER_MARKS).map(str::to_owned).collect(), blocked.collect());

    let start = with_managed_folder(&world);
    let plain = ["claude", "-p", "Go.", "--allowedTools", "Read,Edit,Write,Bash"];
    Ran::of(world.command(&start[0]).args(&start[1..]).args(plain)).expect(0);
    assert_eq!(outcome(&world), expected, "Claude Code itself");
    world.git(&["clean", "-fdq"]);
    for runner in ["claude", "api"] {
        world.rescript(Scenario::new().with(play));
        use_runner(&mut world, runner, "");
        world.run(json!([{ "id": "a" }]), &[]).expect(0).says("every hook runs in the sandbox");
        assert_eq!(outcome(&world), expected, "{runner}");
    }
}

#[test]
fn no_command_runs_without_the_launcher() {
    let mut world = managed_world(Scenario::new());
    let replaced = json!({ "env": { "CLAUDE_CODE_SHELL_PREFIX": "/usr/bin/env" } }).to_string();
    world.write("../managed/managed-settings.json", replaced);
    world.rescript(writers(&["a", "b"]));
    let ran = world.run(json!([{ "id": "a" }, { "id": "b" }]), &[]);
    ran.expect(1).says("a managed setting replaces CLAUDE_CODE_SHELL_PREFIX");
    assert_eq!(world.model.requests().len(), 0);
}

#[test]
fn what_is_not_honoured_is_named_and_secret_variables_wait_for_a_grant() {
    let mut world = World::new(Scenario::new().on("a", [reply().bash("env"), writes("a")]));
    use_runner(&mut world, "api", "env = 'SHOP_TOKEN'");
    let env = json!({ "SHOP_TOKEN": "GRANTED", "OTHER_TOKEN": "HIDDEN", "ANTHROPIC_CUSTOM_HEADERS": "HIDDEN", "PATH": "/" });
    let hooks = json!({ "PreCompact": [{ "hooks": [hook("true")] }] });
    let own = json!({ "env": env, "hooks": hooks, "permissions": { "deny": ["Read(//etc/hosts)"] }, "enabledPlugins": { "gone@market": true } });
    world.write("../home/.claude/settings.json", own.to_string());
    let ran = world.run(json!([{ "id": "a" }]), &[]).expect(0);
    for part in [
        "not get OTHER_TOKEN",
        "its own PATH",
        "PreCompact",
        "cannot enforce Read(//etc/hosts)",
        "gone@market is not installed",
    ] {
        has(&ran.stderr, part);
    }
    has(&world.news("a", 1), "SHOP_TOKEN=GRANTED");
    lacks(&world.news("a", 1), "HIDDEN");
    world.rota(&["discard", "--yes"]).expect(0);
    assert_eq!(world.sh("find ../state -name '*variables.json'"), "");
}
