//! What works in the person's shell works in the sandbox, for agents and checks alike.

use rota_script::Scenario;
use serde_json::json;

use crate::world::*;

/// Runs `script` as an agent's command and as the check, in each sandbox.
fn passes_everywhere(script: &str, prepare: impl Fn(&mut World)) {
    for sandbox in ["bubblewrap", "landlock"] {
        let work = reply().bash("sh -e probe.sh && echo passed > a.txt");
        let mut world = World::new(Scenario::new().on("a", [work, reply().done("Probe")]));
        world.commit(&[("probe.sh", script)]);
        prepare(&mut world);
        let shared = world.top.join("shared");
        world.user_config(&format!("sandbox = '{sandbox}'\nread = ['{}']", shared.display()));
        world.run(json!([{ "id": "a" }]), &["--check", "sh -ex probe.sh"]).expect(0);
        assert_eq!(world.landed("a.txt"), "passed", "{sandbox}");
    }
}

#[test]
fn the_terminal_a_granted_sibling_and_submodules_are_as_in_the_checkout() {
    let script = r#"test "$TERM ${NO_COLOR-unset}" = "screen unset"
        cat ../shared/file; test -z "$(cat ../other/file)"
        git submodule update --init; git submodule status | grep '^ '; git diff main"#;
    passes_everywhere(script, |world| {
        world.set("TERM", "screen");
        world.write("../shared/file", "granted");
        world.write("../other/file", "not granted");
        world.sh(
            "git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib lib",
        );
        world.commit(&[]);
    });
}

#[test]
fn linked_tools_run_and_the_secrets_beside_them_stay_hidden() {
    let script = r#"test "$(flat) $(versioned) $(venv) $(package)" = "flat versioned venv package"
        test -z "$(cat "$(dirname "$(realpath "$(command -v flat)")")/token")"
        grep 22 ~/.tool-versions; grep 22 ~/.config/mise/config.toml
        test -z "$(grep -r hunter2 ~/.config/mise; env | grep hunter2)"; test "$ASDF_RUBY_VERSION" = 3"#;
    passes_everywhere(script, |world| {
        world.sh(r#"mkdir -p ~/.local/bin ~/.local/share ~/.config/mise; cd ~/.local/share
            tool() { mkdir -p $(dirname $2 $(dirname $2)/$3); echo $1 > $(dirname $2)/$3
                printf '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/%s"' $3 > $2; chmod +x $2; }
            tool flat flat-2.0/run lib/name; echo hunter2 > flat-2.0/token; ln -s ../share/flat-2.0/run ../bin/flat
            tool versioned kit/1.2/run name; ln -s 1.2 kit/current; ln -s $PWD/kit/current/run ../bin/versioned
            tool package js/node_modules/a/cli.js ../b/name; ln -s $PWD/js/node_modules/a/cli.js ../bin/package
            tool venv python/bin/python ../lib/name; mkdir -p env/bin; touch env/pyvenv.cfg; ln -s $PWD/python/bin/python env/bin
            printf '#!/bin/sh\n%s' $PWD/env/bin/python > env/bin/venv; chmod +x env/bin/venv; ln -s $PWD/env/bin/venv ../bin
            echo 'nodejs 22' > ~/.tool-versions
            printf '[tools]\nnode = { version = "22", token = "hunter2" }\n[env]\nKEY = "hunter2"' > ~/.config/mise/config.toml"#);
        let path = world.sh("printf %s ~/.local/bin:$PATH");
        world.set("PATH", path);
        world.set("ASDF_RUBY_VERSION", "3");
        world.set("MISE_GITHUB_TOKEN", "hunter2");
    });
}
