//! Shared memory, and the web through a shared cache.

use rota_script::{Reply, Scenario};
use serde_json::json;

use crate::sandbox::Server;
use crate::world::*;

#[test]
fn notes_and_reports_last_across_runs_of_one_project() {
    let notes = reply().team(
        "remember",
        json!({ "text": "The kettles leak when cold.", "sources": ["docs/kettle.md"] }),
    );
    let recalls = || {
        [
            reply()
                .team("recall", json!({ "query": "\"leaking\" NOT (kettle" }))
                .team("recall", json!({ "query": "teapot" })),
            reply().say("Read."),
        ]
    };
    let scenario = Scenario::new()
        .on("a", [notes.write("a.txt", "").done("Add the teapot")])
        .on("analyst", recalls())
        .on("analyst", recalls());
    let world = World::new(scenario.on("private", recalls()));
    world.run(json!([{ "id": "a", "review": "reviewer" }]), &[]).expect(0);
    lacks(&world.model.requests_of("review:a")[0].body.to_string(), "kettles");
    assert!(!world.model.requests_of("review:a")[0].tools().contains(&"mcp__rota__recall"));

    world.rota(&["run", "--role", "analyst", "Look"]).expect(0);
    let results = world.results("analyst");
    ["Note by a (builder), 20", "from docs/kettle.md", "kettles leak"]
        .iter()
        .for_each(|part| has(&results[0].text, part));
    has(&results[1].text, "Report by a (builder)");
    world.role("private", "tools: Read\nrota:\n  memory: false");
    world.rota(&["run", "--role", "private", "Look"]).expect(0);
    assert_eq!(refused(&world.results("private")), [true, true]);
    world.sh("git clone -q . ../other");
    world.rota(&["-C", "../other", "run", "--role", "analyst", "Look"]).expect(0);
    lacks(&world.news("analyst", 3), "kettles");

    assert_eq!(world.rota(&["memory", "--json"]).json().as_array().unwrap().len(), 3);
    let id = world.rota(&["memory", "search", "kettle", "--json"]).json()[0]["id"].to_string();
    world.rota(&["-C", "../other", "memory", "forget", &id]).expect(2);
    world.rota(&["memory", "forget", &id]).expect(0);
    world.rota(&["memory", "search", "kettle"]).says("No notes.");
}

pub fn fetch(reply: Reply, server: &Server, path: &str) -> Reply {
    reply.team("fetch", json!({ "url": format!("http://127.0.0.1:{}{path}", server.port) }))
}

pub fn page(html: &str) -> String {
    format!("HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{html}")
}

#[test]
fn a_page_is_downloaded_once_even_by_two_agents_at_once() {
    let server = Server::answering(|_| {
        std::thread::sleep(std::time::Duration::from_secs(1));
        page("<h1>Tea</h1><script>alert(1)</script><p>Boil <b>water</b>.</p>")
    });
    let reads = || [fetch(reply(), &server, "/tea"), reply().say("Read.")];
    let world = World::new(
        Scenario::new()
            .with(together(&["a", "b"]))
            .on("a", reads())
            .on("b", reads())
            .on("reader", reads()),
    );
    world.role("reader", "tools: WebFetch");
    world.user_config(&format!("services = 'localhost:{}'", server.port));
    world
        .run(json!([{ "id": "a", "role": "reader" }, { "id": "b", "role": "reader" }]), &[])
        .expect(0)
        .says("1 of 2 fetches came from the cache (50%)");
    assert_eq!(
        (server.hits(), world.results("b")[0].text.as_str()),
        (1, "# Tea\n\nBoil **water**.")
    );
    assert!(own_tools(&world.model.requests()[0]).is_empty());

    world.user_config(&format!("services = 'localhost:{}'\nfetch_expiry = '1ms'", server.port));
    world.rota(&["run", "--role", "reader", "Read"]).expect(0);
    assert_eq!(server.hits(), 2);
}

#[test]
fn private_addresses_and_huge_pages_are_refused() {
    let closed = Server::start();
    let port = closed.port;
    let open = Server::answering(move |request| match request.split(' ').nth(1).unwrap() {
        "/away" => format!("HTTP/1.0 302 Found\r\nLocation: http://localhost:{port}/\r\n\r\n"),
        "/huge" => page(&"x".repeat(11 << 20)),
        _ => page("Fine."),
    });
    let tries = ["/fine", "/away", "/huge"]
        .iter()
        .fold(fetch(reply(), &closed, "/"), |reply, path| fetch(reply, &open, path));
    let replies = [
        tries.team("fetch", json!({ "url": "file:///x" })),
        reply().say("Tried."),
        fetch(reply(), &open, "/fine"),
        reply().say("Tried."),
    ];
    let world = World::new(Scenario::new().on("reader", replies));
    world.role("reader", "tools: WebFetch");
    world.user_config(&format!("services = 'localhost:{}'", open.port));
    world.rota(&["run", "--role", "reader", "Read"]).expect(0);
    assert_eq!(
        (refused(&world.results("reader")), closed.hits()),
        (vec![true, false, true, true, true], 0)
    );
    has(&world.news("reader", 1), "limit of 10 MiB");

    world.user_config("");
    world.rota(&["run", "--role", "reader", "Read"]).expect(0);
    has(&world.news("reader", 3), "is a private address");
}
