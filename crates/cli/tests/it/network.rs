//! Which hosts commands reach. A stand-in for a company's proxy plays the public internet.

use std::sync::{Arc, Mutex};

use rota_script::Scenario;
use serde_json::json;

use crate::conformance::use_runner;
use crate::sandbox::Server;
use crate::world::*;

/// Returns the requests that have come to the company's proxy.
fn behind_a_proxy(world: &mut World) -> Arc<Mutex<String>> {
    let seen = Arc::<Mutex<String>>::default();
    let log = Arc::clone(&seen);
    let upstream = Server::answering(move |request| {
        log.lock().unwrap().push_str(&request.to_lowercase());
        "HTTP/1.1 200 OK\r\nContent-Length: 7\r\nConnection: close\r\n\r\nSERVED\n".to_owned()
    });
    for name in ["HTTP_PROXY", "HTTPS_PROXY"] {
        world.set(name, format!("http://me:PROXY-PASSWORD@127.0.0.1:{}", upstream.port));
    }
    world.set("NO_PROXY", "127.0.0.1");
    seen
}

#[test]
fn commands_reach_registries_mirrors_and_granted_hosts_and_are_told_of_the_rest() {
    for kind in ["bubblewrap", "landlock"] {
        let (mirror, closed) = (Server::start(), Server::start());
        let tries = reply()
            .bash("curl -fsS http://granted.example/ http://mirror.example/ $npm_config_registry; env")
            .bash("curl -sS https://pypi.org/ https://other.example/")
            .bash(&format!("curl -fsS --noproxy '' http://127.0.0.1:{0}/ || curl -fsS http://127.0.0.1:{0}/", closed.port));
        let asks = reply().team(
            "request_access",
            json!({ "access": "network", "host": "other.example", "reason": "Docs." }),
        );
        let again = reply()
            .bash(
                "curl -fsS http://other.example/ > a.txt; curl -fsS http://third.example/ >> a.txt",
            )
            .done("Fetch");
        let mut world = World::new(Scenario::new().on("a", [tries, asks, again]));
        use_runner(&mut world, "api", &format!("sandbox = '{kind}'\nhosts = 'granted.example'"));
        let seen = behind_a_proxy(&mut world);
        world.set("npm_config_registry", format!("http://localhost:{}/", mirror.port));
        world.write(
            "../home/.config/pip/pip.conf",
            "[global]\nindex-url = http://mirror.example/simple\n",
        );

        world.run(json!([{ "id": "a" }]), &[]).expect(3);
        let results = world.results("a");
        assert_eq!(results[0].text.matches("SERVED").count(), 3, "{kind}: {}", results[0].text);
        lacks(&results[0].text, "PROXY-PASSWORD");
        has(
            &world.news("a", 1),
            "refused a connection to other.example. If the task cannot be done without it, call request_access",
        );
        assert_eq!((results[2].is_error, closed.hits()), (true, 0));
        let before = seen.lock().unwrap().clone();
        has(&before, "connect pypi.org:443");
        assert_eq!(before.matches("proxy-authorization: basic").count(), 3, "{before}");
        lacks(&before, "other.example");

        world.expect_task("a", "needs_you", "leave to reach other.example");
        world.rota(&["approve", "a"]).expect(0);
        world.rota(&["resume"]).expect(0);
        assert_eq!(world.landed("a.txt"), "SERVED");
    }
}

#[test]
fn only_the_bases_setup_reaches_new_public_hosts_and_none_reaches_this_machine() {
    let closed = Server::start();
    let replies = [
        reply().bash("echo 'curl -fsS http://new.example/' >> setup.sh; curl -fsS http://cdn.example/ > a.txt").done("Add a"),
        reply().bash("git checkout HEAD -- setup.sh").done("Add a"),
    ];
    let mut world = World::new(Scenario::new().on("a", replies));
    use_runner(&mut world, "api", "setup = 'sh -e setup.sh'\ncheck = 'true'");
    let seen = behind_a_proxy(&mut world);
    let setup = format!(
        "curl -fsS http://cdn.example/\ncurl -s --noproxy '' http://localhost:{}/\n",
        closed.port
    );
    world.commit(&[("setup.sh", &setup)]);
    world
        .run(json!([{ "id": "a" }]), &[])
        .expect(0)
        .says("setup reached cdn.example, which later setups");
    has(&world.news("a", 1), "new.example");
    lacks(&seen.lock().unwrap(), "new.example");
    assert_eq!((world.landed("a.txt").as_str(), closed.hits()), ("", 0));
}
