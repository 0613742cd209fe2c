//! What a check's output amounts to, test by test.

use std::sync::Arc;

use rota_core::job::CheckResult::{self, Failed, KnownFailures, NoTests, Passed};
use rota_core::job::CheckRun;
use rota_core::obstacle::{Obstacle, Withheld};
use rota_core::results::{Comparison, Results};

/// TAP for the tests `t0` to `t19`, less the `missing`.
fn tap(failing: &[usize], missing: &[usize]) -> Option<Results> {
    let line = |n: usize| {
        format!(
            "{}ok {n} - t{n}\n  detail of {n}\n",
            if failing.contains(&n) { "not " } else { "" }
        )
    };
    let lines: String = (0..20).filter(|n| !missing.contains(n)).map(line).collect();
    Results::of_tests(&(lines + "1..20\n"), &[])
}

fn compare(now: Option<Results>, before: Option<Results>, has_passed: bool) -> Comparison {
    Comparison {
        has_passed,
        is_of_base: before.is_none(),
        now: now.map(Arc::new),
        before,
        test_diff: None,
    }
}

fn describe(comparison: &Comparison) -> CheckRun {
    let (command, output, log) = Default::default();
    comparison.describe(CheckRun {
        command,
        result: comparison.result(),
        output,
        log,
        tests: None,
        obstacles: Vec::new(),
    })
}

fn on_base(output: &str, has_passed: bool) -> CheckResult {
    compare(Results::of_tests(output, &[]), None, has_passed).result()
}

#[test]
fn up_to_a_tenth_of_the_base_may_fail() {
    assert_eq!(compare(tap(&[1, 2], &[]), None, false).result(), KnownFailures);
    assert_eq!(compare(tap(&[1, 2, 3], &[]), None, false).result(), Failed);
    assert_eq!(on_base("cannot start", false), Failed);
    assert_eq!(
        on_base("Ran 6 tests.\n\nOK (skipped=2)", true),
        Passed,
        "it only resembles unittest"
    );
}

#[test]
fn only_a_new_failure_gates_and_the_author_is_shown_only_that() {
    let after = |failing: &[usize]| compare(tap(failing, &[]), tap(&[1], &[]), false);
    assert_eq!(after(&[1]).result(), KnownFailures);
    assert_eq!(after(&[7]).result(), Failed);
    assert_eq!(after(&[]).result(), Failed, "it failed for some reason other than a test");
    let output = describe(&after(&[1, 7])).output;
    assert!(output.contains("t7\n  detail of 7") && !output.contains("t1"), "{output}");
}

#[test]
fn a_known_failure_does_not_hide_tests_that_stopped_running() {
    let crashed = compare(tap(&[1], &[18, 19]), tap(&[1], &[]), false);
    assert_eq!(crashed.result(), Failed);
    let edited = Comparison { test_diff: Some("+test('t18', broken".into()), ..crashed };
    assert_eq!(edited.result(), Failed);
    let deleted = Comparison { test_diff: Some("-test('t18')\n-test('t19')".into()), ..edited };
    assert_eq!(deleted.result(), KnownFailures);
    assert_eq!(describe(&deleted).tests.unwrap().lost, ["t18", "t19"]);
}

#[test]
fn a_go_package_that_dies_is_a_new_failure() {
    let known = "--- FAIL: b (0s)\nFAIL\nFAIL\tshop\t0.1s\n";
    let now = Results::of_tests(&format!("{known}=== RUN c\nFAIL\tshop/till\t0.1s\n"), &[]);
    assert_eq!(compare(now, Results::of_tests(known, &[]), false).result(), Failed);
}

#[test]
fn a_suite_with_no_test_is_no_pass() {
    assert_eq!(on_base("test result: ok. 0 passed; 0 failed; 2 ignored", true), NoTests);
    assert_eq!(on_base("==== no tests ran in 0.01s ====", false), NoTests);
    assert_eq!(on_base("?   \tshop\t[no test files]", true), NoTests);
    let emptied = Results::of_tests("==== no tests ran in 0.01s ====", &[]);
    assert_eq!(compare(emptied, tap(&[], &[]), false).result(), Failed);
}

#[test]
fn each_runner_s_failures_are_named_and_its_tests_counted() {
    let cases = [
        (
            "test a ... ok\ntest b ... FAILED\ntest c ... ignored\ntest result: FAILED. 1 passed; 1 failed; 1 ignored; 0 measured",
            "b",
        ),
        ("--- PASS: a (0s)\n--- FAIL: b (0s)\n--- SKIP: c (0s)\nFAIL\nFAIL\tshop\t0.1s", "b"),
        ("ok 1 - a\nnot ok 2 - b\nok 3 - c # SKIP\n1..3", "b"),
        ("✔ a (1ms)\n✖ b (1ms)\nℹ pass 1\nℹ fail 1\nℹ skipped 1\n✖ failing tests:\n✖ b (2ms)", "b"),
        ("FAILED t.py::b - no\n== 1 failed, 1 passed, 1 skipped in 0.1s ==", "t.py::b"),
        ("FAIL: b (t.T.b)\nRan 3 tests in 0.1s\n\nFAILED (failures=1, skipped=1)", "b (t.T.b)"),
        (
            "  ● Console\n\n  ● sum › b\n\n    no\nTests:       1 failed, 1 skipped, 1 passed, 3 total",
            "sum › b",
        ),
        (" FAIL  a.test.ts > b\n      Tests  1 failed | 1 passed | 1 skipped (3)", "a.test.ts > b"),
        (
            "  1 passing (2ms)\n  1 pending\n  1 failing\n\n  1) sum\n       b:\n     Error: no",
            "sum b",
        ),
        (
            "✘ Test c() skipped.\n✘ Test b() failed after 0.1 seconds with 1 issue.\n✔ Test a() passed after 0.1 seconds.\n✘ Test run with 3 tests failed after 0.1 seconds with 1 issue.",
            "b()",
        ),
        ("3 examples, 1 failure, 1 pending\nrspec ./a_spec.rb:3 # sum b", "sum b"),
        ("Failure:\nT#b [t.rb:3]:\nno\n3 runs, 2 assertions, 1 failures, 0 errors, 1 skips", "T#b"),
        ("1) T::b\nTests: 3, Assertions: 2, Failures: 1, Skipped: 1.", "T::b"),
        (
            "  Failed T.b [1 ms]\nFailed!  - Failed:     1, Passed:     1, Skipped:     1, Total:     3, Duration: 1 ms",
            "T.b",
        ),
    ];
    for (output, name) in cases {
        let tests =
            describe(&compare(Results::of_tests(output, &[]), None, false)).tests.expect(output);
        assert_eq!(
            (tests.passed, tests.failed, tests.skipped, tests.failing),
            (1, 1, 1, vec![name.to_owned()]),
            "{output}"
        );
    }
}

#[test]
fn the_cause_of_a_failure_is_found_wherever_the_runner_prints_it() {
    let bun = "(pass) a\nerror: CAUSE\n  at b.js\n(fail) b [1ms]\n\n 1 pass\n 1 fail";
    let mocha = "  .!\n  1 passing\n  1 failing\n\n  1) sum\n       b:\n\n      Error: CAUSE";
    let nextest = "        FAIL [ 0.1s] (1/1) shop b\n  stdout ───\n\n    test b ... FAILED\n    failures:\n        b\n\n  stderr ───\n    CAUSE\n──\n     Summary [ 0.1s] 1 failed";
    let ava = "  ✘ [fail]: b Error thrown in test\n  ✔ a\n  ─\n\n  b\n\n  CAUSE\n\n  1 test failed";
    for output in [bun, mocha, nextest, ava] {
        let run = describe(&compare(Results::of_tests(output, &[]), None, false));
        assert!(run.output.contains("CAUSE"), "{output}");
    }
}

#[test]
fn junit_files_are_read() {
    let xml = r#"<testsuite><testcase classname="T" name="a"/><testcase classname="T" name="b"><failure message="1 != 2">a &lt; b &#38;&#x26; c</failure></testcase></testsuite>"#;
    let run = describe(&compare(
        Results::of_tests("", &[xml.to_owned(), "<testsuite><broken".to_owned()]),
        None,
        false,
    ));
    assert!(run.output.contains("FAILED T::b\n1 != 2\na < b && c"), "{}", run.output);
}

#[test]
fn a_linter_gates_only_findings_that_are_new() {
    let findings =
        |output: &str| Results::of_findings(output, |path| ["a.py", "b.ts"].contains(&path));
    let before = "a.py:3:1: unused import\nb.ts\n  4:2  error  no-var";
    let after = |output: &str| compare(findings(output), findings(before), false).result();
    assert_eq!(after("a.py:30:1: unused import\nb.ts\n  9:2  error  no-var"), KnownFailures);
    assert_eq!(after("a.py:3:1: unused import\na.py:4:1: unused import"), Failed);
    assert_eq!(after("b.ts\n  4:2  error  no-undef"), Failed);
    let echoes = "nox > flake8 a.py\nlint: commands[0]> flake8 a.py\nlint: exit 1 (0.1 seconds) /x> flake8 a.py";
    assert_eq!(findings(echoes), None);
    assert_eq!(findings("> lint a.py\nat node_modules/x.js:3"), None);
}

#[test]
fn an_obstacle_comes_with_the_line_that_lifts_it() {
    struct Machine;
    impl Withheld for Machine {
        fn path(&self, path: &str) -> Option<String> {
            path.starts_with("/data").then(|| path.to_owned())
        }
        fn has_variable(&self, name: &str) -> bool {
            name == "SHOP_KEY"
        }
        fn is_network(&self) -> bool {
            true
        }
    }
    let advice = |output: &str| {
        Obstacle::find(output, &Machine).iter().map(ToString::to_string).collect::<String>()
    };
    assert!(advice("sh: 1: pnpm: not found").contains("npm install --global pnpm"));
    assert!(
        advice("connect ECONNREFUSED 127.0.0.1:5432").contains(r#"services = ["localhost:5432"]"#)
    );
    assert!(
        advice("getaddrinfo EAI_AGAIN api.example.com")
            .contains("blocks api.example.com; put `network = true`")
    );
    assert!(advice("cat: /data/seed: No such file").contains(r#"read = ["/data/seed"]"#));
    assert!(advice("KeyError: 'SHOP_KEY'").contains(r#"env = ["SHOP_KEY"]"#));
    assert_eq!(advice("jest: not found\n/tmp/x: No such file\nOTHER_KEY is unset"), "");
}

#[test]
fn a_group_of_tests_does_not_count_as_a_failure_and_a_crash_is_no_baseline() {
    let go = |failures: &str| {
        let passes: String = (0..10).map(|n| format!("--- PASS: Test{n} (0.00s)\n")).collect();
        on_base(&format!("{passes}{failures}FAIL\nFAIL\tshop\t0.01s\n"), false)
    };
    assert_eq!(go("--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/x (0.00s)\n"), KnownFailures);
    assert_eq!(go("--- FAIL: TestA (0.00s)\n--- FAIL: TestB (0.00s)\n"), Failed);
    assert_eq!(go("panic: nil map\n"), Failed);

    let passes: String = (0..10).map(|n| format!("ok {n} - t{n}\n")).collect();
    let nested = "        not ok 1 - leaf\n    not ok 1 - inner\nnot ok 11 - outer\n1..11\n";
    assert_eq!(on_base(&(passes + nested), false), KnownFailures);
}

#[test]
fn a_known_failure_does_not_excuse_another_failed_target() {
    let make = |targets: &[&str]| {
        let errors = targets.iter().map(|name| format!("make: *** [Makefile:3: {name}] Error 1\n"));
        Results::of_tests(&format!("not ok 1 - old\n1..1\n{}", errors.collect::<String>()), &[])
    };
    assert_eq!(compare(make(&["unit"]), make(&["unit"]), false).result(), KnownFailures);
    assert_eq!(compare(make(&["unit", "smoke"]), make(&["unit"]), false).result(), Failed);
}

#[test]
fn findings_are_read_at_any_path_and_follow_a_moved_file() {
    let files = ["a1.ts", "b.ts", "app/(shop)/[id]/page.ts"];
    let findings = |output: &str| Results::of_findings(output, |path| files.contains(&path));
    let old = "  ⚠ no debugger\n   ╭─[a1.ts:1:1]\n";
    let after = |output: &str| compare(findings(output), findings(old), false).result();
    assert_eq!(after(old), KnownFailures);
    assert_eq!(after(&old.replace("no debugger", "duplicate key")), Failed);
    assert_eq!(after(&format!("{old}app/(shop)/[id]/page.ts(1,7): error TS2322")), Failed);

    let mut before = findings(old).unwrap();
    before.follow_move("a1.ts", "b.ts");
    let moved = findings(&old.replace("a1.ts", "b.ts"));
    assert_eq!(compare(moved, Some(before), false).result(), KnownFailures);
}

#[test]
fn a_known_failure_excuses_no_other_package_target_or_threshold() {
    let known = "--- FAIL: TestNew (0.00s)\nFAIL\nFAIL\tshop/a\t0.01s\n";
    let after = |output: &str| {
        compare(Results::of_tests(output, &[]), Results::of_tests(known, &[]), false).result()
    };
    assert_eq!(after(known), KnownFailures);
    let elsewhere = known.replace("shop/a", "shop/b");
    assert_eq!(after(&elsewhere), Failed);
    let mut moved = Results::of_tests(known, &[]).unwrap();
    moved.follow_move("a/x_test.go", "b/x_test.go");
    assert_eq!(
        compare(Results::of_tests(&elsewhere, &[]), Some(moved), false).result(),
        KnownFailures
    );
    for line in [
        "# shop/cmd\ncmd/main.go:3:11: undefined: missing",
        "error: test failed, to rerun pass `--test golden`",
        "FAIL Required test coverage of 90% not reached.",
    ] {
        assert_eq!(after(&format!("{known}{line}\n")), Failed, "{line}");
    }
    let stopped =
        "a.py: error: Duplicate module\nFound 1 error (errors prevented further checking)";
    assert_eq!(compare(Results::of_findings(stopped, |_| true), None, false).result(), Failed);
}

#[test]
fn tests_may_move_beside_a_known_failure_and_so_may_that() {
    let suite = |module: &str, failing: &str| {
        let lines = ["old", "sum"].map(|name| {
            format!("test {module}::{name} ... {}\n", if name == failing { "FAILED" } else { "ok" })
        });
        Results::of_tests(&(lines.concat() + "test result: FAILED. 1 passed; 1 failed\n"), &[])
    };
    let after = |failing: &str| compare(suite("b", failing), suite("a", "old"), false);
    assert_eq!((after("old").result(), after("sum").result()), (KnownFailures, Failed));
    assert_eq!(describe(&after("old")).tests.unwrap().lost, ["a::sum"]);

    let others =
        "test a::old ... FAILED\ntest a::other ... ok\ntest result: FAILED. 1 passed; 1 failed\n";
    let replaced = compare(Results::of_tests(others, &[]), suite("a", "old"), false);
    assert_eq!(replaced.result(), Failed, "a new test must not make up for one that never ran");
}
