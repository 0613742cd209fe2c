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
        ["shows", "#needs", HOSTILE],
        ["click", "#needs [value=approve]"],
        ["shows", ".node.running", "a"],
        ["shows", ".bar", "builder"],
        ["shows", "#costs", "planner"],
        ["open", format!("{url}task/a")],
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
        ["shows", ".added .k", "return"],
        ["shows", "tr:has([data-line='2']) + tr .finding", HOSTILE],
        ["click", "[data-line='2']"],
        ["type", "tr.comment textarea", "Make it 43"],
        ["click", "tr.comment [value=revise]"],
        ["shows", "nav a:has(.done)", "revise"],
    ]));
    has(&world.news("a", 1), "MIND-THE-GAP");
    has(&world.news("revise", 0), "a.py:2: Make it 43");
    has(&world.landed("a.py"), "return 43");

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
    let status = |request: &str, headers: &str| {
        let (mut stream, mut answer, body) =
            (std::net::TcpStream::connect(host).unwrap(), String::new(), "action=cancel&task=a");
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
        (format!("Host: {host}"), format!("GET /{path}"), format!("POST /{path}act"));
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
}
