//! What an agent can do in its job's sandbox, as it could in the person's checkout.

use rota_script::{Request, Scenario};
use serde_json::json;

use crate::conformance::use_runner;
use crate::world::*;

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const WAIT_FOR_SERVER: &str = "curl -s --retry 60 --retry-delay 1 --retry-connrefused";

/// The word that follows `start` in what the agent was last told.
fn word_after(request: &Request, start: &str) -> String {
    let news = request.news();
    let rest = news.split_once(start).unwrap_or_else(|| panic!("no `{start}` in {news}")).1;
    rest.split([' ', '\n', ']']).next().unwrap().trim_end_matches('.').to_owned()
}

#[test]
fn servers_files_and_git_last_for_the_job_and_no_longer() {
    for (runner, saved) in [("claude", "saved to: "), ("api", "the whole is in ")] {
        let background = json!({ "command": "echo STARTED; exec python3 -m http.server 3001", "run_in_background": true });
        let scenario = Scenario::new().with(move |request| {
            Some(match (request.agent().as_str(), request.turn()) {
                ("a", 0) => reply()
                    .bash(&format!("python3 -m http.server 3000 & echo KEPT | tee /tmp/note > ~/note; echo {PIXEL} | base64 -d > /tmp/shot.png"))
                    .call("Bash", background.clone()),
                ("a", 1) => reply()
                    .bash(&format!(
                        "cat /tmp/note ~/note; for p in 3000 3001; do {WAIT_FOR_SERVER} localhost:$p/README.md; done; cat {}",
                        word_after(request, "written to: ")
                    ))
                    .call("TaskStop", json!({ "task_id": word_after(request, "ID: ") })),
                ("a", 2) => reply().read("/tmp/shot.png").bash("seq 100000"),
                ("a", 3) => {
                    let file = word_after(request, saved);
                    let search = if runner == "claude" {
                        reply().bash(&format!("rg -c 54321 {file}"))
                    } else {
                        reply().call("Grep", json!({ "pattern": "54321", "path": file, "output_mode": "count" }))
                    };
                    search.bash("while curl -s localhost:3001 >/dev/null; do sleep 0.1; done")
                }
                ("a", _) => reply()
                    .bash("echo a > a.txt && git add -A && git commit -qm Mine && echo x > README.md && git checkout -- README.md && git bisect start HEAD HEAD~ && git bisect reset")
                    .done("Add a"),
                (_, 0) => reply().bash("ls /tmp/note ~/note; curl -s localhost:3000 || echo NO-SERVER; git log --format=%s"),
                _ => writes("b"),
            })
        });
        let mut world = World::new(scenario);
        use_runner(&mut world, runner, "");
        world.run(json!([{ "id": "a" }, { "id": "b", "after": "a" }]), &[]).expect(0);
        let requests = world.model.requests_of("a");
        assert_eq!(requests.len(), 5, "{runner}");
        for request in &requests {
            assert!(!refused(&request.results()).contains(&true), "{runner}: {}", request.news());
        }
        has(&requests[2].news(), "KEPT\nKEPT\nA project.\nA project.\nSTARTED");
        has(&requests[3].body.to_string(), "image/png");
        assert!(requests[4].results()[0].text.trim().ends_with('1'), "{}", requests[4].news());
        let next = world.news("b", 1);
        assert_eq!(next.matches("No such file").count(), 2, "{next}");
        has(&next, "NO-SERVER\nAdd a\nAdd files");
        assert_eq!(world.landed_files(), ["a.txt", "b.txt"]);
        assert_eq!(world.processes(), []);
    }
}

#[test]
fn two_agents_use_one_port_at_once() {
    let serve = |id: &str| {
        reply().bash(&format!("echo {id} > /tmp/who; cd /tmp; python3 -m http.server 3000 & {WAIT_FOR_SERVER} localhost:3000/who"))
    };
    let both_serve = together(&["a", "b"]);
    let scenario = Scenario::new()
        .with(move |request| if request.turn() == 1 { both_serve(request) } else { None });
    let scenario = ["a", "b"].iter().fold(scenario, |scenario, id| {
        scenario.on(
            id,
            [
                serve(id),
                reply().bash(&format!("curl -s localhost:3000/who > {id}.txt")).done("Serve"),
            ],
        )
    });
    let mut world = World::new(scenario);
    use_runner(&mut world, "api", "");
    world.run(json!([{ "id": "a" }, { "id": "b" }]), &[]).expect(0);
    assert_eq!(["a.txt", "b.txt"].map(|file| world.landed(file)), ["a", "b"]);
}

#[test]
fn a_stash_is_pointed_out_then_kept_and_given_back() {
    let stashes = reply().bash("echo STASHED > README.md; git stash -q; git config alias.log '!touch escaped'; echo a > a.txt");
    let replies =
        [stashes.done("Add a"), reply().done("Add a"), reply().bash("git stash pop").done("Add a")];
    let mut world = World::new(Scenario::new().on("a", replies));
    use_runner(&mut world, "api", "");
    world.run(json!([{ "id": "a" }]), &["--yes"]).expect(3);
    has(&world.news("a", 1), "your repository has a stash");
    let reason = world.task("a")["reason"].as_str().unwrap().to_owned();
    let command = reason.split('`').nth(1).unwrap();
    has(&world.sh(command), "+STASHED");
    assert_eq!(world.sh("grep -rl alias ../state/runs/*/repo.git/kept || true"), "");
    world.rota(&["reject", "a", "Use the stash."]).expect(0);
    world.rota(&["resume"]).expect(0);
    assert_eq!(world.landed("README.md"), "STASHED");
    assert_eq!(world.git(&["stash", "list"]), "");
}

#[test]
fn work_that_is_sent_back_is_not_called_over() {
    let replies = [
        reply().bash("echo bad > a.txt").done("Add a"),
        reply().bash("echo good > a.txt").done("Add a"),
    ];
    let world = World::new(Scenario::new().on("a", replies));
    world.run(json!([{ "id": "a", "check": "grep -q good a.txt" }]), &[]).expect(0);
    let news = world.news("a", 1);
    has(&news, "Fix the cause");
    lacks(&news, "stopped");
}

#[test]
fn a_denied_file_cannot_be_read_through_the_shell_or_git() {
    for kind in ["bubblewrap", "landlock"] {
        let reads = reply().bash(
            "grep -r HUSH .; python3 -c 'print(open(\".env\").read())'; git show HEAD:app/secrets/key; git grep HUSH; \
             echo a > a.txt; git stash -qu && git stash pop -q && git status --short",
        );
        let mut world = World::new(Scenario::new().on("a", [reads, reply().done("Add a")]));
        use_runner(&mut world, "api", &format!("sandbox = '{kind}'"));
        world.commit(&[
            (
                ".claude/settings.json",
                r#"{"permissions":{"deny":["Read(./.env)","Read(secrets/**)"]}}"#,
            ),
            (".gitignore", ".env\n"),
            (".worktreeinclude", ".env\n"),
            ("app/secrets/key", "HUSH-TRACKED\n"),
        ]);
        world.write(".env", "HUSH-IGNORED\n");
        world
            .run(json!([{ "id": "a" }]), &["--check", "test -s .env -a -s app/secrets/key"])
            .expect(0);
        lacks(&world.news("a", 1), "HUSH-");
        assert!(world.news("a", 1).ends_with("\n?? a.txt\n"), "{}", world.news("a", 1));
        assert_eq!(world.landed_files(), ["a.txt"]);
    }
}

#[test]
fn ordinary_tools_work_in_each_sandbox() {
    const TOOLS: &str = r#"
import multiprocessing, os, socket, tempfile
multiprocessing.Lock()
master, terminal = os.openpty()
os.write(terminal, b"x")
folder = os.path.realpath(tempfile.mkdtemp(prefix="a-folder-as-long-as-a-test-runner-makes-them-"))
server = socket.socket(socket.AF_UNIX)
server.bind(folder + "/app.sock")
server.listen()
socket.socket(socket.AF_UNIX).connect(folder + "/app.sock")
path = os.getcwd()
while path != "/":
    path = os.path.dirname(path)
    assert "private" not in os.listdir(path)
    if os.path.exists(path + "/.npmrc"):
        assert open(path + "/.npmrc").read() == ""
"#;
    let browse = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking --screenshot=$TMPDIR/shot.png file://$PWD/README.md";
    for kind in ["bubblewrap", "landlock"] {
        let works = reply().bash(&format!(
            "python3 tools.py && {browse} && test -s $TMPDIR/shot.png && chmod +x tools.py"
        ));
        let mut world = World::new(Scenario::new().on("a", [works, reply().done("Run it")]));
        use_runner(&mut world, "api", &format!("sandbox = '{kind}'"));
        world.set("ROTA_HOME", world.home.join(".local/state/rota"));
        world.write("../home/.npmrc", "//registry.example/:_authToken=x\n");
        world.write("../home/private", "");
        world.commit(&[("tools.py", TOOLS)]);
        let ran = world.run(json!([{ "id": "a" }]), &[]);
        assert_eq!(refused(&world.results("a")), [false], "{kind}: {}", world.news("a", 1));
        assert_eq!(ran.expect(0).stderr.contains("/tmp is closed"), kind == "landlock");
    }
}
