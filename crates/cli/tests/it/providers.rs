//! The `api` runner against what providers and gateways require, and behind the real LiteLLM.

use std::process::Child;

use rota_script::{Reply, Scenario};
use serde_json::json;

use crate::world::*;

fn use_model(world: &World, api: &str, url: &str, model: &str) {
    world.user_config(&format!(
        "runner = 'api'\nmodels.sonnet = 'own/{model}'\nproviders.own = {{ url = '{url}/v1', api = '{api}', key_env = 'ANTHROPIC_API_KEY' }}\nprices.'{model}' = {{ input = 2, output = 10 }}"
    ));
}

#[test]
fn reasoning_goes_back_and_the_name_goes_out_whole_in_every_dialect() {
    for (api, model) in [
        ("openai", "m-max"),
        ("openai", "vendor/m-high"),
        ("responses", "m-medium"),
        ("gemini", "m-low"),
        ("anthropic", "m-max"),
    ] {
        let steps =
            [reply().read("README.md").bash("true"), reply().say("Now.").bash("true"), writes("a")];
        let world = World::new(Scenario::new().thinking().on("a", steps));
        use_model(&world, api, &world.model.url(), model);
        world.run(json!([{ "id": "a" }]), &[]).expect(0);
        assert_eq!(
            world.model.requests().iter().map(|request| request.model()).collect::<Vec<_>>(),
            [model; 3]
        );
        assert!((world.status()["cost_usd"].as_f64().unwrap() - 0.0009).abs() < 1e-9, "{api}");
    }
}

#[test]
fn thinking_is_left_out_once_the_tools_or_the_prompt_change() {
    let asks = reply()
        .think("")
        .team("request_access", json!({ "access": "network", "reason": "To look." }));
    let steps =
        [reply().think("").bash("true"), asks, reply().think("Now.").bash("true"), writes("a")];
    let world = World::new(Scenario::new().on("a", steps));
    world.run(json!([{ "id": "a" }]), &["--runner=api"]).expect(3);
    world.rota(&["approve"]).expect(0);
    world.rota(&["resume"]).expect(0);
    let thoughts =
        |request: &rota_script::Request| request.body.to_string().matches("\"signature\"").count();
    assert_eq!(world.model.requests().iter().map(thoughts).collect::<Vec<_>>(), [0, 1, 0, 1]);
}

#[test]
fn a_lasting_error_within_a_stream_is_not_retried() {
    for api in ["openai", "anthropic"] {
        let error = Reply::error(400, "invalid_request_error", "No such thing").within_stream();
        let world = World::new(Scenario::new().on("a", [error]));
        use_model(&world, api, &world.model.url(), "m");
        world.run(json!([{ "id": "a" }]), &[]).says("400: No such thing");
        assert_eq!(
            (world.model.requests().len(), &world.task("a")["state"]),
            (1, &json!("failed"))
        );
    }
}

#[test]
fn the_limit_on_a_reply_follows_the_budget_a_cut_off_and_the_model() {
    let limits = |world: &World| -> Vec<u64> {
        world
            .model
            .requests()
            .iter()
            .map(|request| request.body["max_tokens"].as_u64().unwrap())
            .collect()
    };
    let mut world =
        World::new(Scenario::new().on("a", [reply().say("Well").too_long(), writes("a")]));
    use_model(&world, "anthropic", &world.model.url(), "claude-opus-4-1");
    world.run(json!([{ "id": "a" }]), &["--budget", "0.2"]).expect(0);
    assert_eq!(limits(&world), [20_000, 32_000]);
    assert_eq!(world.model.take_refusals().len(), 1, "only its API knows the model's own limit");

    let steps = |request: &rota_script::Request| {
        Some(if request.body["max_tokens"] == 32_000 {
            reply().say("Well").too_long()
        } else {
            writes("a")
        })
    };
    world.rescript(Scenario::new().with(steps));
    world.run(json!([{ "id": "a" }]), &["--runner=claude"]).expect(0);
    assert_eq!(limits(&world).last(), Some(&64_000));
}

const GATEWAY_KEY: &str = "sk-dummy-key-for-the-gateway-of-this-test";

struct Gateway(Child);

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn behind_litellm_a_budget_holds_and_a_fault_of_the_account_is_seen() {
    let usage = json!({ "input_tokens": 1_000, "output_tokens": 60_000 });
    let dear = || reply().usage(usage.clone()).bash("true");
    let no_credit = Reply::error(
        400,
        "invalid_request_error",
        "Your credit balance is too low to access the Anthropic API.",
    );
    let mut world = World::new(Scenario::new().on("a", [dear(), dear(), no_credit, writes("a")]));
    world.user_config("");
    let upstream = json!({ "model": "anthropic/claude-sonnet-4-5", "api_base": world.model.url(), "api_key": KEY });
    let config = json!({ "model_list": [{ "model_name": "coder", "litellm_params": upstream }], "router_settings": { "num_retries": 0, "disable_cooldowns": true } });
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let log = std::fs::File::create(world.top.join("litellm.log")).unwrap();
    let mut command = world.command(tools().join("litellm/bin/litellm"));
    // LiteLLM imports from two folders above its own, which must not be the shared /tmp.
    command.current_dir(world.home.join(".config"));
    command.arg("--config").arg(world.write("../litellm.yaml", config.to_string()));
    command
        .args(["--host", "127.0.0.1", "--port", &address.port().to_string()])
        .env("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        .env("LITELLM_MASTER_KEY", GATEWAY_KEY);
    let mut gateway =
        Gateway(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    wait_until("LiteLLM listens", || {
        assert_eq!(gateway.0.try_wait().unwrap(), None, "{}", world.read("../litellm.log"));
        std::net::TcpStream::connect(address).is_ok()
    });

    world.set("ANTHROPIC_API_KEY", GATEWAY_KEY);
    use_model(&world, "openai", &format!("http://{address}"), "coder");
    world.run(json!([{ "id": "a" }]), &["--budget", "1"]).expect(3).says("budget");
    assert_eq!(world.model.requests().len(), 2);
    // This is the gateway's own figure, at $3 and $15, and not the config's price.
    assert!(
        (world.status()["cost_usd"].as_f64().unwrap() - 1.806).abs() < 1e-9,
        "{}",
        world.status()
    );
    world.rota(&["resume", "--budget", "5"]).expect(1).says("credit balance");
    world.rota(&["resume"]).expect(0);
    assert_eq!(world.landed("a.txt"), "a");
}
