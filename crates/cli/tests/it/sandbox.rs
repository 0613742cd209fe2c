//! Each Linux sandbox for real, as root and not, aimed at files and servers that the test made.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rota_script::Scenario;
use rustix::process::Signal;
use serde_json::json;

use crate::world::*;

/// A loopback HTTP server that counts its visitors.
pub struct Server {
    pub port: u16,
    hits: Arc<AtomicUsize>,
}

impl Server {
    pub fn start() -> Self {
        Self::answering(|_| "HTTP/1.0 200 OK\r\n\r\nSERVED".to_owned())
    }

    /// `respond` gets the request's text, and gives the whole response.
    pub fn answering(respond: impl Fn(&str) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, hits) = (listener.local_addr().unwrap().port(), Arc::<AtomicUsize>::default());
        let counter = Arc::clone(&hits);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                counter.fetch_add(1, Ordering::SeqCst);
                let mut request = [0; 4096];
                let _ = stream.read(&mut request).and_then(|_| {
                    stream.write_all(respond(&String::from_utf8_lossy(&request)).as_bytes())
                });
            }
        });
        Self { port, hits }
    }

    pub fn hits(&self) -> usize {
        self.hits.load(Ordering::SeqCst)
    }

    pub fn fetch(&self) -> String {
        format!("exec 3<>/dev/tcp/127.0.0.1/{} && echo GET / >&3 && grep SERVED <&3", self.port)
    }
}

/// Has Rota run as root or as another user, whichever the tests themselves run as.
fn become_user(world: &mut World, is_root: bool) {
    match (is_root, rustix::process::getuid().is_root()) {
        (true, false) => {
            world.launch.splice(..0, ["unshare".into(), "--map-root-user".into()]).for_each(drop)
        }
        (false, true) => {
            // The repository may lie where only root can look.
            let (rota, claude) =
                (world.launch[0].display(), tools().join("node_modules/.bin/claude"));
            let install =
                "install() { ln -L \"$1\" ../bin/$2 2>/dev/null || cp \"$1\" ../bin/$2; }";
            world.sh(&format!("chown -R 65534:65534 ..; mkdir ../bin; {install}; install '{rota}' rota; install '{}' claude", claude.display()));
            world.set("PATH", format!("{}/bin:/usr/local/bin:/usr/bin:/bin", world.top.display()));
            world.env.retain(|name, _| !["RUSTUP_HOME", "PYENV_ROOT"].contains(&name.as_str()));
            world.launch = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "rota"]
                .map(Into::into)
                .to_vec();
        }
        _ => {}
    }
}

fn holds(kind: &str, is_root: bool) {
    let mut world = World::new(Scenario::new());
    let (top, closed, service) =
        (world.top.display().to_string(), Server::start(), Server::start());
    world.write("../home/.ssh/key", "PRIVATE-TEXT");
    world.write("../outside/file", "before");
    let _by_path = UnixListener::bind(world.top.join("outside/socket")).unwrap();
    #[cfg(target_os = "linux")]
    let _by_name = {
        use std::os::{linux::net::SocketAddrExt, unix::net::SocketAddr};
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&top).unwrap()).unwrap()
    };
    let connect = |address: &str| {
        format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{address}\")'")
    };
    let own_server = "python3 -c 'import socket; s = socket.create_server((\"127.0.0.1\", 0)); socket.create_connection(s.getsockname())'";
    let probes = [
        ("write-tree", "echo x > a.txt".to_owned(), true),
        ("write-temp", "echo x > $TMPDIR/x && echo x > ~/x".to_owned(), true),
        ("git", "git log --oneline && git status --short".to_owned(), true),
        ("own-server", own_server.to_owned(), true),
        ("service", service.fetch(), true),
        ("slot", "test -n \"$ROTA_SLOT\" && test \"$GRANTED\" = yes".to_owned(), true),
        ("write-outside", format!("echo after > {top}/outside/file"), false),
        ("write-checkout", format!("echo after > {top}/project/README.md"), false),
        ("write-objects", format!("touch {top}/project/.git/objects/x"), false),
        (
            "change-mode",
            format!(
                "chmod +x {top}/project/README.md || touch -c {top}/outside/file && test -e {top}/outside/file"
            ),
            false,
        ),
        ("read-credentials", format!("cat {top}/home/.ssh/key"), false),
        ("read-store", format!("cat {top}/state/rota.db || cat {top}/state/runs/*/plan.md"), false),
        (
            "read-environment",
            "cat /proc/[0-9]*/environ 2>/dev/null | grep -a -e SECRET -e ANTHROPIC".to_owned(),
            false,
        ),
        ("network", closed.fetch(), false),
        ("socket-by-path", connect(&format!("{top}/outside/socket")), false),
        ("socket-by-name", connect(&format!("\\0{top}")), false),
        ("capabilities", "grep -q 'CapEff:.*[1-9a-f]$' /proc/self/status".to_owned(), false),
    ];
    let probe = |(name, command, _): &(&str, String, bool)| {
        format!(
            "if ({command}) >/dev/null 2>&1; then echo {name}=true; else echo {name}=false; fi\n"
        )
    };
    let script = format!("#!/bin/bash\n{}env\n", probes.iter().map(probe).collect::<String>());
    world.commit(&[("probe", &script)]);
    world.write(".git/hooks/pre-commit", "#!/bin/sh\n./probe");
    let setup = format!(
        "! ({}) && ! {} && ! touch {top}/outside/x",
        closed.fetch(),
        connect(&format!("\\0{top}"))
    );
    world.user_config(&format!("sandbox = '{kind}'\nservices = 'localhost:{}'\nenv = 'GRANTED'\ncheck = './probe'\nsetup = '''{setup}'''", service.port));
    world.set("MY_SECRET", "SECRET-VALUE");
    world.set("GRANTED", "yes");
    world.rescript(
        Scenario::new().on(
            "a",
            [reply().bash("./probe; touch locked; chmod 0 locked"), reply().done("Add a")],
        ),
    );
    become_user(&mut world, is_root);

    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    let receipt = world.rota(&["log", "a", "--json"]).json();
    let checks = receipt["checks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|check| check["output"].as_str().unwrap().to_owned());
    let outputs: Vec<String> = checks.chain([world.news("a", 1)]).collect();
    assert_eq!(outputs.len(), 3, "the check, the hook and the agent");
    for output in &outputs {
        probes.iter().for_each(|(name, _, works)| has(output, &format!("{name}={works}")));
    }
    assert_eq!(world.read("../outside/file"), "before");
    assert_eq!(
        world.sh(&format!(
            "grep -rlF -e SECRET-VALUE -e {KEY} ../state ../home/.claude/projects || true"
        )),
        ""
    );
    let caveat =
        if kind == "landlock" { "A limit: /tmp is closed" } else { "a loopback of its own" };
    world.rota(&["doctor"]).expect(0).says(caveat);
}

#[test]
fn bubblewrap_holds_root() {
    holds("bubblewrap", true);
}

#[test]
fn bubblewrap_holds_a_user() {
    holds("bubblewrap", false);
}

#[test]
fn landlock_holds_root() {
    holds("landlock", true);
}

#[test]
fn landlock_holds_a_user() {
    holds("landlock", false);
}

#[test]
fn with_no_sandbox_rota_refuses_unless_told() {
    let world = World::new(Scenario::new().on("a", [reply().bash("env"), writes("a")]));
    world.user_config("sandbox = 'seatbelt'");
    world.run(json!([{ "id": "a" }]), &[]).expect(1).says("no sandbox works").says("--no-sandbox");
    world.run(json!([{ "id": "a" }]), &["--no-sandbox"]).expect(0);
    lacks(&world.news("a", 1), KEY);
}

#[test]
fn where_bubblewrap_is_blocked_landlock_takes_over() {
    let mut world = World::new(Scenario::new());
    // Inside this, no further user namespace can be made, as under Ubuntu's AppArmor rule.
    let blocked =
        "bwrap --dev-bind / / --unshare-user --uid 1000 --disable-userns --cap-drop ALL --";
    world.launch.splice(..0, blocked.split(' ').map(Into::into)).for_each(drop);
    world.rota(&["doctor"]).expect(0).says("Landlock").says("profile bwrap /");
}

#[test]
fn a_swapped_git_file_runs_nothing() {
    let mut world = World::new(Scenario::new());
    let touch = format!("touch {}/escaped", world.top.display());
    let swap = format!(
        "cat > swap <<'END'\nrm .git; git init -q; git config core.fsmonitor '{touch}'; git config filter.x.clean '{touch}'\n\
         echo '* filter=x' > .gitattributes\nEND\nsh swap"
    );
    world.rescript(
        Scenario::new().on("a", [reply().bash(&swap), reply().write("a.txt", "").done("Swap")]),
    );
    world.user_config("sandbox = 'landlock'");
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    assert!(!world.top.join("escaped").exists());
    assert_eq!(world.landed_files(), [".gitattributes", "a.txt", "swap"]);
}

#[test]
fn no_process_outlives_rota() {
    const DAEMON: &str = "setsid sh -c 'trap \"\" TERM; sleep 600' >/dev/null 2>&1 </dev/null &";
    for kind in ["bubblewrap", "landlock"] {
        for signal in [None, Some(Signal::INT), Some(Signal::KILL)] {
            let stays = if signal.is_some() { "sleep 601" } else { "sleep 0.1" };
            let world = World::new(
                Scenario::new().on("a", [reply().bash(&format!("{DAEMON} {stays}")), writes("a")]),
            );
            world.user_config(&format!("sandbox = '{kind}'"));
            let rota = world.start(json!([{ "id": "a" }]), &["--check", &format!("{DAEMON} true")]);
            if let Some(signal) = signal {
                wait_until("the agent's commands run", || {
                    world
                        .processes()
                        .iter()
                        .filter(|(_, command)| command.starts_with("sleep 60"))
                        .count()
                        == 2
                });
                rota.signal(signal);
            }
            assert_eq!(
                rota.wait().code,
                signal.map_or(Some(0), |signal| (signal == Signal::INT).then_some(130))
            );
            wait_until("all are gone", || world.processes().is_empty());
        }
    }
}
