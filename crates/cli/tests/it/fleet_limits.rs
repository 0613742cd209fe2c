//! A fleet on a slow link, a full store, and an account with limits.

use std::sync::atomic::Ordering;

use serde_json::json;

use super::machines::*;
use crate::world::*;

fn commit_bytes(world: &World, bytes: usize) {
    world.sh(&format!("head -c {bytes} /dev/urandom > large; git add large; git commit -qm Large"));
}

#[test]
fn on_a_slow_link_a_download_that_outlasts_the_lease_is_made_once() {
    let (world, server) = (supervisor(writers(&["a"])), Server::start(""));
    commit_bytes(&world, 3_000_000);
    let cable = Cable::throttled(&server, 250_000);
    let worker = Worker::start(&world, &cable.url, "one", &[]);
    world.run(json!([{ "id": "a" }]), &["--fleet", &server.url]).expect(0);
    lacks(&worker.log(), "Cut off");
    assert!(cable.carried.load(Ordering::SeqCst) < 4_000_000, "{:?}", cable.carried);
}

#[test]
fn a_bundle_that_does_not_fit_is_reported_and_jams_nothing() {
    // This leaves 2 MiB for files.
    let (world, server) = (supervisor(writers(&["a"])), Server::with_room("7MB", ""));
    let _worker = Worker::start(&world, &server.url, "one", &[]);
    commit_bytes(&world, 3_000_000);
    let run = |world: &World| world.run(json!([{ "id": "a" }]), &["--fleet", &server.url]);
    run(&world).expect(1).says("no room for a file of 4 MB").says("ROTA_FILES");

    world.git(&["reset", "-q", "--hard", "HEAD~"]);
    commit_bytes(&world, 800_000);
    run(&world).expect(0);
}

/// The subjects that the manual tells an operator to allow.
fn documented_permissions() -> String {
    let manual = include_str!("../../../../docs/fleet.md");
    let start = manual.find("permissions {").unwrap();
    manual[start..][..manual[start..].find("```").unwrap()].to_owned()
}

#[test]
fn an_account_works_with_the_documented_subjects_and_a_denial_is_named() {
    let permissions = documented_permissions();
    let users = [
        ("whole", permissions.clone()),
        ("no-api", permissions.replace("$JS.API.>", "none")),
        ("no-jobs", permissions.replace("rota.>", "rota.claims.>")),
    ];
    let users =
        users.map(|(name, permissions)| format!("{{ user: {name}, password: x, {permissions} }}"));
    let server = Server::start(&format!(
        "accounts {{ A {{ jetstream {{ max_file: 100MB, max_bytes_required: true }}, users: [{}] }}
            B {{ jetstream {{ max_streams: 1 }}, users: [{{ user: small, password: x }}] }} }}",
        users.join(", ")
    ));
    let url = |user: &str| server.url.replace("nats://", &format!("nats://{user}:x@"));
    let world = supervisor(writers(&["a"]));
    let run = |user: &str| world.run(json!([{ "id": "a" }]), &["--fleet", &url(user)]);
    run("small").expect(1).says("maximum number of streams").says("docs/fleet.md");
    run("no-api").expect(1).says("Permissions Violation for Publish to \"$JS.API");
    run("no-jobs").expect(1).says("Permissions Violation for Publish to \"rota.jobs");
    let _worker = Worker::start(&world, &url("whole"), "one", &[]);
    run("whole").expect(0);
}
