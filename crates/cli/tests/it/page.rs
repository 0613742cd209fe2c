//! The page, in a real headless Chromium.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};

use rota_script::Scenario;
use serde_json::{Value, json};

use crate::conformance::use_runner;
use crate::world::*;

const HOSTILE: &str = "<img src=x onerror=alert(1)></pre><script>alert(2)</script>";

/// A program that answers in lines.
struct Talker(Child, BufReader<std::process::ChildStdout>);

impl Talker {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    fn browser(world: &World) -> Self {
        Self::start(
            world
                .command("node")
                .arg(tools().join("browse.mjs"))
                .arg(which::which("chromium").unwrap()),
        )
    }

    fn server(world: &World) -> (Self, String) {
        let mut server =
            Self::start(world.command(&world.launch[0]).arg("web").stderr(Stdio::null()));
        let url = server.line();
        (server, url)
    }

    fn line(&mut self) -> String {
        self.1.by_ref().lines().next().unwrap().unwrap()
    }

    /// Takes these steps in the browser. A script's error or a dialog fails the test.
    #[track_caller]
    fn steps(&mut self, steps: Value) {
        for step in steps.as_array().unwrap() {
            writeln!(self.0.stdin.as_ref().unwrap(), "{step}").unwrap();
            assert_eq!(self.line(), "[]", "at {step}");
        }
    }
}

impl Drop for Talker {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.0),
            rustix::process::Signal::TERM,
        );
        let _ = self.0.wait();
    }
}

#[test]
fn a_run_is_followed_messaged_approved_and_revised_from_the_page() {
    let gate = Gate::default();
    let tasks = json!([{ "id": "a", "brief": HOSTILE, "files": ["a.py"] }]);
    let finding = json!({ "severity": "optional", "file": "a.py", "line": 2, "text": format!("Name it. {HOSTILE}") });
    let scenario = Scenario::new()
        .with(gate.holds("a"))
        .on("plan", [reply().plan("One file.", tasks)])
        .on(
            "a",
            [
                reply().read("README.md"),
                reply()
                    .bash("echo Other > README.md")
                    .write("a.py", &format!("def f():\n    return 42\n# {HOSTILE}\n"))
                    .done("Add f"),
            ],
        )
        .on(
            "review:a",
            [reply().team(
                "report",
                json!({ "verdict": "approve", "summary": "Fine.", "findings": [finding] }),
            )],
        )
        .on("revise", [reply().bash("sed -i s/42/43/ a.py").done("Make it 43")]);
    let mut world = World::new(scenario);
    use_runner(&mut world, "api", "");
    world
        .rota(&["run", HOSTILE, "--review", "independent", "--check", "echo CHECK-OUTPUT"])
        .expect(3);

    let ((_server, url), mut browser) = (Talker::server(&world), Talker::browser(&world));
    browser.steps(json!([
        ["open", url],
        ["shows", "#group-0 .run", "project"],
        ["click", "#group-0 .run"],
        ["shows", "#needs", HOSTILE],
        ["shows", "#needs .facts", "an independent reviewer"],
        ["click", "#needs [value=approve]"],
        ["shows", ".node.running", "a"],
        ["shows", ".bar", "builder"],
        ["shows", "#costs", "planner"],
        ["click", "#link-a"],
        ["type", "#text-a", "MIND-THE-GAP"],
        ["click", "[value=message]"],
        ["shows", ".transcript", "user to a: MIND-THE-GAP"],
        ["type", "#text-a", "half a thought"],
    ]));
    gate.open();
    browser.steps(json!([
        ["shows", "#heading .badge", "done"],
        ["shows", "#text-a", "half a thought"],
        ["shows", "#verdicts-a pre", "CHECK-OUTPUT"],
        ["shows", ".returned", "A project."],
        ["shows", ".added .k", "return"],
        ["shows", "tr[data-new='2'] + tr .finding", HOSTILE],
        ["click", "[data-file='a.py'] [data-line='1']"],
        ["shiftClick", "[data-file='a.py'] [data-line='2']"],
        ["type", "[data-file='a.py'] .comment textarea", "Make it 43"],
        ["click", "[data-file='README.md'] [data-side=old]"],
        ["type", "[data-file='README.md'] .comment textarea", "Why is this gone?"],
        ["press", "Escape"],
        ["press", "v"],
        ["reload"],
        ["shows", "#draft-count", "2 comments"],
        ["holds", "document.querySelectorAll('[data-viewed]:checked').length === 2"],
        ["press", "j"],
        ["holds", "document.activeElement.matches('.file')"],
        ["click", "[value=revise]"],
        ["shows", "nav a:has(.done)", "revise"],
        ["click", "#since:not([hidden])"],
        ["shows", ".files h2", "1 changed file since your review"],
        ["shows", ".added", "43"],
        ["resize", 390, 800],
        ["holds", "document.documentElement.scrollWidth <= 390"],
        ["click", "[value=merge]"],
        ["shows", "#heading .badge", "merged"],
    ]));
    has(&world.news("a", 1), "MIND-THE-GAP");
    let review = [
        "half a thought\n\na.py:1-2, as of ",
        ":\n> def f():\n>     return 42\n\nMake it 43",
        "README.md:1, before the change:\n> A project.\n\nWhy",
    ];
    review.iter().for_each(|part| has(&world.news("revise", 0), part));
    assert_eq!(world.status()["tasks"].as_array().unwrap().len(), 3);
    has(&world.read("a.py"), "return 43");

    let file = world.top.join("run.html");
    world.rota(&["web", "--export", file.to_str().unwrap()]).expect(0);
    browser.steps(json!([
        ["open", format!("file://{}", file.display())],
        ["shows", ".finding", HOSTILE],
        ["shows", "#diff-revise .added", "43"]
    ]));
    ["<script", "<form", "http://"]
        .iter()
        .for_each(|part| lacks(&std::fs::read_to_string(&file).unwrap(), part));
}

#[test]
fn only_the_printed_address_is_served_and_only_its_own_pages_may_steer() {
    let mut world = World::new(writers(&["a"]));
    use_runner(&mut world, "api", "");
    world.run(json!([{ "id": "a", "approve": true }]), &[]).expect(3);
    let (_server, url) = Talker::server(&world);
    let (host, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let run = world.status()["run"].as_str().unwrap().to_owned();
    let page = world.sh(&format!("curl -s --noproxy '*' {url}run/{run}/task/a"));
    let seen = page.split("data-seen=\"a ").nth(1).and_then(|rest| rest.split('"').next()).unwrap();
    let seen = format!("a+{}", seen.replace(' ', "+"));
    let status = |request: &str, headers: &str| {
        let (mut stream, mut answer, body) = (
            std::net::TcpStream::connect(host).unwrap(),
            String::new(),
            format!("action=cancel&task=a&seen={seen}"),
        );
        let fixed = format!(
            "Connection: close\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: {}",
            body.len()
        );
        stream
            .write_all(
                format!("{request} HTTP/1.1\r\n{headers}\r\n{fixed}\r\n\r\n{body}").as_bytes(),
            )
            .unwrap();
        BufReader::new(stream).read_line(&mut answer).unwrap();
        answer[9..12].to_owned()
    };
    let (own, get, post) =
        (format!("Host: {host}"), format!("GET /{path}"), format!("POST /{path}run/{run}/act"));
    assert_eq!(status(&get, &own), "200");
    for (request, headers) in [
        ("GET /", own.clone()),
        ("GET /guess/", own.clone()),
        (&get, "Host: example.com".into()),
        (&post, own.clone()),
        (&post, format!("{own}\r\nOrigin: http://127.0.0.1:1")),
    ] {
        assert_eq!(status(request, &headers), "403", "{request} with {headers}");
    }
    world.expect_task("a", "needs_you", "");
    assert_eq!(status(&post, &format!("{own}\r\nOrigin: http://{host}")), "200");
    world.expect_task("a", "cancelled", "");
    assert_eq!(status(&post, &format!("{own}\r\nOrigin: http://{host}")), "409");
}

#[test]
fn a_run_is_started_unstuck_and_discarded_and_the_page_outlives_its_server() {
    let asks = |id: &str| {
        [
            reply().team(
                "request_access",
                json!({ "access": "network", "host": format!("{id}.example"), "reason": "x" }),
            ),
            writes(id),
        ]
    };
    let tasks = json!([{ "id": "a", "brief": "x", "files": ["a.txt"] }, { "id": "b", "brief": "x", "files": ["b.txt"] }]);
    let world = World::new(
        Scenario::new()
            .on("plan", [costing(1.0).plan("Two files.", tasks)])
            .on("a", asks("a"))
            .on("b", asks("b")),
    );
    let ((server, url), mut browser) = (Talker::server(&world), Talker::browser(&world));
    browser.steps(json!([
        ["open", url],
        ["type", "#goal", "Make two files"],
        ["type", "#budget", "1"],
        ["click", "#yes"],
        ["click", "#start button"],
        ["click", "[value=raise_budget]"],
        ["shows", "#heading .badge", "paused"],
        ["shows", ".budget", "$2.00 of $2.00"],
        ["shows", "#run-raise_budget input", "4"],
        ["click", "[value=raise_budget]"],
        ["shows", "#heading .badge", "needs you"],
        ["shows", "#need-b", "b.example"],
        ["doubleClick", "#need-a [value=approve]"],
        ["shows", "#link-a", "done"],
    ]));
    world.expect_task("b", "needs_you", "b.example");
    drop(server);
    browser.steps(json!([["holds", "document.body.matches('.offline')"]]));
    let (_server, same) = Talker::server(&world);
    assert_eq!(same, url);
    browser.steps(json!([
        ["holds", "!document.body.matches('.offline')"],
        ["type", "#text-b", "Not that host."],
        ["click", "#need-b [value=approve]"],
        ["shows", "#answer", "yours is kept"],
        ["shows", "#text-b", "Not that host."],
        ["confirm", "[value=discard]", "Discard this run?"],
        ["shows", "#heading .badge", "discarded"],
    ]));
    world.rota(&["add", "More"]).expect(1).says("has removed its repository");
}

#[test]
fn what_is_too_large_to_show_at_once_can_be_loaded_and_is_exported() {
    let work = "seq 12000 > big.txt; sed -i 's/^30$/changed/' old.txt; (seq 900 | tr -d '\\n'; echo END-OF-LINE) > wide.txt";
    let check =
        r"test ! -e big.txt || { printf '\033[31merror\033[0m: THE-CAUSE\n'; seq 30000; exit 1; }";
    let mut world = World::new(Scenario::new().on(
        "a",
        [
            reply().bash(work).done("Add"),
            reply().team("report", json!({ "status": "blocked", "summary": "x" })),
        ],
    ));
    use_runner(&mut world, "api", "");
    world.sh("seq 60 > old.txt");
    world.commit(&[]);
    world.run(json!([{ "id": "a" }]), &["--check", check]).expect(3);
    let ((_server, url), mut browser) = (Talker::server(&world), Talker::browser(&world));
    browser.steps(json!([
        ["open", format!("{url}run/{}/task/a", world.status()["run"].as_str().unwrap())],
        ["shows", "[data-file='wide.txt']", "END-OF-LINE"],
        ["click", "[data-file='old.txt'] .gap button"],
        ["shows", "[data-file='old.txt'] [data-new='60']", "60"],
        ["click", "[data-file='big.txt'] [data-load]"],
        ["shows", "[data-file='big.txt'] [data-new='12000']", "12000"],
        ["shows", ".failure span[style*=red]", "error"],
        ["click", ".milestone summary ::-p-text(failed)"],
        ["click", ".check [data-load]"],
        ["shows", ".check pre", "\n15000\n"],
    ]));
    let file = world.top.join("run.html");
    world.rota(&["web", "--export", file.to_str().unwrap()]).expect(0);
    ["END-OF-LINE", "\n15000\n", ">12000<"]
        .iter()
        .for_each(|part| has(&std::fs::read_to_string(&file).unwrap(), part));
}

#[test]
fn nothing_that_was_typed_is_passed_over_and_a_checked_out_branch_is_not_called_merged() {
    let scenario = Scenario::new()
        .on(
            "plan",
            [reply()
                .plan("One file.", json!([{ "id": "a", "brief": "Add it.", "files": ["a.txt"] }]))],
        )
        .on("a", [writes("a"), reply().bash("echo b >> a.txt").done("Add b")])
        .on("revise", [reply().bash("echo c >> a.txt").done("Add c")]);
    let mut world = World::new(scenario);
    use_runner(&mut world, "api", "");
    world.rota(&["run", "Add a", "--review", "check", "--check", "true"]).expect(3);
    let ((_server, url), mut browser) = (Talker::server(&world), Talker::browser(&world));
    let overview = format!("{url}run/{}/", world.status()["run"].as_str().unwrap());
    let edit = "(box => (box.value = box.value.replace('brief:', 'approve: true\\n  brief:'), box.dispatchEvent(new Event('input', { bubbles: true }))))(document.querySelector('.yaml'))";
    browser.steps(json!([
        ["open", overview],
        ["holds", edit],
        ["reload"],
        ["click", "#needs [value=approve]"],
        ["shows", "#answer", "You have edited the plan"],
        ["click", "#edit-plan summary"],
        ["click", "[value=edit_plan]"],
        ["click", "#need-a a"],
        ["click", "[data-file='a.txt'] [data-line='1']"],
        ["type", ".comment textarea", "ADD-A-LINE"],
        ["open", overview],
        ["click", "#need-a [value=approve]"],
        ["shows", "#answer", "sends no comment"],
        ["click", "#need-a [value=send_back]"],
        ["shows", "#need-a", "+2"],
        ["click", "#need-a [value=approve]"],
        ["shows", "#heading .badge", "done"],
    ]));
    has(&world.news("a", 1), "ADD-A-LINE");

    world.git(&["checkout", "-q", &world.branch()]);
    browser.steps(json!([
        ["type", "#review textarea", "Add c"],
        ["click", "#review [value=revise]"],
        ["click", "#need-revise [value=approve]"],
        ["shows", "#heading .badge", "done"],
        ["shows", "#repository", "is checked out"],
        ["click", "[data-file='a.txt'] [data-line='1']"],
        ["type", ".comment textarea", "Unsent"],
        ["confirm", "[value=merge]", "not sent"],
        ["shows", "#answer", "Merged"],
    ]));
    assert_eq!(
        (world.read("a.txt").as_str(), &world.status()["fate"]),
        ("a\nb\nc\n", &Value::Null)
    );
}
