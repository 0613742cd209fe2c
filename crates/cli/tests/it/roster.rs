//! What each built-in role is refused.

use rota_script::Scenario;
use serde_json::json;

use crate::sandbox::Server;
use crate::world::*;

#[test]
fn each_role_is_refused_what_is_not_its_job() {
    // Whether it may: read, run git log, run anything, write code, write a draft, write an archived one, fetch, add tasks.
    let roles = [
        ("planner", "y......."),
        ("builder", "yyyyyy.."),
        ("reviewer", "yyy....."),
        ("coordinator", ".......y"),
        ("scout", "yy......"),
        ("analyst", "yyy....."),
        ("researcher", "y.....y."),
        ("drafter", "y...y..."),
        ("auditor", "y.....y."),
        ("janitor", "y......."),
        ("refuter", "yyy....."),
        ("dependency-auditor", "y.....y."),
        ("setup", "yyy....."),
    ];
    let server = Server::start();
    let tries = (reply().read("README.md").bash("git log").bash("touch x"))
        .write("a.rs", "")
        .write("drafts/post/a.md", "")
        .write("drafts/.archive-1/a.md", "");
    let tries = crate::memory::fetch(tries, &server, "/").team(
        "add_tasks",
        json!({ "tasks": [{ "id": "child", "role": "scout", "brief": "Look." }] }),
    );
    let world = World::new(
        roles
            .iter()
            .fold(Scenario::new(), |scenario, (role, _)| scenario.on(role, [tries.clone()])),
    );
    world.user_config(&format!("services = 'localhost:{}'", server.port));
    world
        .run(roles.iter().map(|(role, _)| json!({ "id": role, "role": role })).collect(), &[])
        .expect(1);
    for (role, expected) in roles {
        let allowed: String = refused(&world.results(role))
            .iter()
            .map(|is_refused| if *is_refused { '.' } else { 'y' })
            .collect();
        assert_eq!(allowed, expected, "{role}");
    }
    assert_eq!(world.rota(&["roles", "--json"]).json().as_array().unwrap().len(), roles.len());
    assert_eq!(
        own_tools(&world.model.requests_of("dependency-auditor")[0]),
        ["Glob", "Grep", "Read"]
    );
}

#[test]
fn a_deletion_outside_a_roles_limits_does_not_land_however_it_was_made() {
    let world = World::new(Scenario::new().on("a", [reply().bash("rm README.md").done("Delete")]));
    world.role("mover", "rota:\n  deletes: [trash/**]");
    world
        .run(json!([{ "id": "a", "role": "mover" }]), &[])
        .expect(1)
        .says("outside its paths: README.md");
}
