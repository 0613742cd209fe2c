//! Which shell commands and addresses a role's fences let through.

use rota_core::policy::{Call, Destinations, Grants, Policy, PolicyInputs, Public, Route};

use crate::board::role;

fn policy(keys: &str) -> Policy {
    let role = role("r", keys);
    Policy::new(&PolicyInputs {
        role: &role,
        contract: Policy::contract(&role, None),
        folder: "",
        files: &[],
        grants: &Grants::default(),
        granted: &[],
    })
}

#[track_caller]
fn sorts(keys: &str, is_allowed: bool, commands: &[&str]) {
    for command in commands {
        assert_eq!(policy(keys).judge(&Call::Shell { command }).is_ok(), is_allowed, "{command}");
    }
}

#[test]
fn an_allow_list_holds_every_part_of_a_command() {
    let keys = "tools: Bash(git diff:*), Bash(npm run test *), Bash(ls)";
    sorts(
        keys,
        true,
        &[
            "git diff",
            "git  'diff' HEAD~ -- \"a b\" 2>&1",
            "cd src && ls | git diff >/dev/null",
            "npm run test",
        ],
    );
    let tricks = [
        "git difftool",
        "ls -R",
        "git diff; rm x",
        "git diff\nrm x",
        "git diff & rm x",
        "git diff $(rm x)",
        "git diff \"`rm x`\"",
        "git diff <(rm x)",
        "git diff > x",
        "X=rm git diff",
        "$x diff",
        "git diff '",
        "git diff <<E\n`rm x`\nE",
        "git() { rm x; }; git diff",
        "./git diff",
        "git diff ${x:-$(rm x)}",
        "ls 2>&1 -R",
    ];
    sorts(keys, false, &tricks);
}

#[test]
fn a_deny_list_sees_through_wrappers() {
    let keys = "disallowedTools: Bash(rm:*), Bash(git fetch:*)";
    sorts(keys, true, &["echo rm x", "rmdir x", "for f in *; do cat $f; done", "sh build.sh"]);
    let tricks = [
        "rm x",
        "/bin/rm x",
        "r\\m x",
        "'r'm x",
        "true && (rm x)",
        "env A=1 rm x",
        "find . -exec rm {} +",
        "bash -c 'ls; rm x'",
        "eval rm x",
        "c=rm; $c x",
        "echo rm x | sh",
        "git -C . fetch",
        "timeout 5 sh -c \"rm x\"",
    ];
    sorts(keys, false, &tricks);
}

#[test]
fn a_denied_command_is_matched_as_written_and_as_a_whole_line() {
    let keys = "disallowedTools: Bash(./deploy.sh:*), Bash(echo * | sh)";
    sorts(keys, false, &["./deploy.sh", "make && ./deploy.sh now", "echo ls  |  sh", "git push"]);
    sorts(keys, true, &["cat deploy.sh", "echo a | sort", "git stash", "git checkout -- a"]);
}

#[test]
fn commands_reach_the_registries_the_mirrors_and_what_was_granted() {
    let list = |items: &[&str]| items.iter().map(|item| item.to_string()).collect();
    let grants = Grants {
        hosts: list(&["*.Corp.example", "api.example:8443"]),
        services: list(&["db:5432"]),
        ..Grants::default()
    };
    let mut open = Destinations::new(&grants, list(&["localhost:4873"]));
    let table = [
        ("pypi.org", 443, Route::Open),
        ("git.corp.example", 22, Route::Open),
        ("api.example", 8443, Route::Open),
        ("localhost", 4873, Route::Open),
        ("pypi.org.example", 443, Route::Closed),
        ("notcorp.example", 443, Route::Closed),
        ("api.example", 443, Route::Closed),
        ("localhost", 3000, Route::Closed),
    ];
    for (host, port, route) in table {
        assert_eq!(open.route(host, port), route, "{host}:{port}");
    }
    assert_eq!(open.services(), ["db:5432", "localhost:4873"]);
    open.public = Public::Only(list(&["cdn.example"]));
    assert_eq!(
        ["cdn.example", "other.example"].map(|host| open.route(host, 443)),
        [Route::IfPublic, Route::Closed]
    );
}

#[test]
fn limits_on_file_tools_bind_the_diff_and_fetches_keep_to_their_hosts() {
    let policy = policy(
        "tools: Edit(src/**), Bash, WebFetch(domain:docs.rs)\ndisallowedTools: Edit(src/gen/**)",
    );
    let scope = policy.writes.as_ref().unwrap();
    assert_eq!(
        ["src/a.rs", "src/gen/a.rs", "a.rs"].map(|path| scope.allows(path)),
        [true, false, false]
    );
    let urls =
        ["https://docs.rs/x", "https://docs.rs@other.example/", "https://docs.rs.other.example/"];
    assert_eq!(
        urls.map(|url| policy.judge_fetch(&url.parse().unwrap(), false).is_ok()),
        [true, false, false]
    );
}

#[test]
fn only_public_addresses_are_public() {
    let is_private = |address: &str| rota_core::policy::is_private(address.parse().unwrap());
    let private = "127.0.0.2 0.0.0.0 10.1.2.3 172.31.0.1 192.168.0.1 169.254.1.1 100.64.0.1 255.255.255.255 ::1 :: fd00::1 fe80::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1::";
    private.split(' ').for_each(|address| assert!(is_private(address), "{address}"));
    "93.184.215.14 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:93.184.215.14"
        .split(' ')
        .for_each(|address| assert!(!is_private(address), "{address}"));
}
