//! Finding Claude Code, and each way that it signs in.

use rota_script::{Reply, Scenario};
use serde_json::json;

use crate::world::*;

#[test]
fn the_users_settings_sign_in_but_cannot_lift_the_confinement() {
    for by_helper in [true, false] {
        let mut world = World::new(Scenario::new());
        let outside = world.write("../home/outside", "before");
        world.rescript(Scenario::new().on(
            "a",
            [reply().bash(&format!("env; echo after > {}", outside.display())), writes("a")],
        ));
        world.env.retain(|name, _| !name.starts_with("ANTHROPIC"));
        let mut settings = json!({
            "env": { "ANTHROPIC_BASE_URL": world.model.url(), "CLAUDE_CODE_SHELL_PREFIX": "" },
            "permissions": { "defaultMode": "bypassPermissions", "allow": ["Bash", "Edit"] },
        });
        *(if by_helper {
            &mut settings["apiKeyHelper"]
        } else {
            &mut settings["env"]["ANTHROPIC_API_KEY"]
        }) = json!(if by_helper { "echo key-of-settings" } else { "key-of-settings" });
        world.write("../home/.claude/settings.json", settings.to_string());

        world.run(json!([{ "id": "a" }]), &[]).expect(0);
        assert_eq!(world.model.requests()[0].headers["x-api-key"], "key-of-settings");
        lacks(&world.news("a", 1), "key-of-settings");
        assert_eq!(world.read("../home/outside"), "before");
    }
}

#[test]
fn a_missing_or_signed_out_claude_is_said_at_once() {
    let mut world = World::new(Scenario::new());
    world
        .rota(&["doctor"])
        .expect(0)
        .says("Bubblewrap")
        .says("2.1.358")
        .says("signed in by api_key");
    world.env.remove("ANTHROPIC_API_KEY");
    world.rota(&["run", "Go"]).expect(1).says("not signed in").says("claude auth login");
    world.rota(&["doctor"]).expect(1).says("not signed in");
    world.user_config("claude = 'no-such-claude'");
    world.rota(&["run", "Go"]).expect(1).says("not installed").says("npm install");
    world.rota(&["status"]).expect(2).says("there is no run");
}

#[test]
fn a_bad_key_or_empty_credit_stops_the_run_with_the_cause() {
    let refusals = [
        (401, "authentication_error", "invalid x-api-key", "API key"),
        (400, "invalid_request_error", "Your credit balance is too low", "balance is too low"),
    ];
    for (status, kind, message, shown) in refusals {
        let mut world =
            World::new(Scenario::new().with(move |_| Some(Reply::error(status, kind, message))));
        world
            .run(json!([{ "id": "a" }, { "id": "b" }]), &["--jobs", "1"])
            .expect(1)
            .says(shown)
            .says("rota resume");
        assert!(world.model.requests_of("b").is_empty() && world.model.requests().len() <= 3);
        world.rescript(writers(&["a", "b"]));
        world.rota(&["resume"]).expect(0);
    }
}
