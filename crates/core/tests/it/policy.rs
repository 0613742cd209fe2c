//! Which shell commands and addresses a role's fences let through.

use rota_core::policy::{Call, Grants, Permit, Policy, PolicyInputs};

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
fn sorts(keys: &str, verdict: Option<Permit>, commands: &[&str]) {
    for command in commands {
        assert_eq!(policy(keys).judge(&Call::Shell { command }).ok(), verdict, "{command}");
    }
}

#[test]
fn an_allow_list_holds_every_part_of_a_command() {
    let keys = "tools: Bash(git diff:*), Bash(npm run test *), Bash(ls)";
    sorts(
        keys,
        Some(Permit::Plain),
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
    sorts(keys, None, &tricks);
}

#[test]
fn a_deny_list_sees_through_wrappers() {
    let keys = "disallowedTools: Bash(rm:*), Bash(git fetch:*)";
    sorts(
        keys,
        Some(Permit::Plain),
        &["echo rm x", "rmdir x", "for f in *; do cat $f; done", "sh build.sh"],
    );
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
    sorts(keys, None, &tricks);
}

#[test]
fn only_a_plain_install_gets_the_network() {
    sorts(
        "",
        Some(Permit::Install),
        &[
            "npm i left-pad",
            "cd web && pnpm add -D x 2>&1 | tail -5",
            ".venv/bin/pip install 'a>=1'",
            "cargo add x && cargo fetch",
        ],
    );
    let others = [
        "npm test",
        "npm i && ./x",
        "npm i $(cat x)",
        "pip install http://host/x",
        "X=1 npm i",
        "npm info x",
        "./npm i",
        "npm i > x",
    ];
    sorts("", Some(Permit::Plain), &others);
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
