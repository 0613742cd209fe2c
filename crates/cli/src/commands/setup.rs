//! `roles`, `doctor` and `trust`.

use rota_core::Advice;
use rota_core::job::CheckResult;
use rota_core::role::Role;
use rota_core::text::headline;
use rota_runner::Runners;
use rota_supervisor::{Error, HostTools, Rehearsal, Result};
use serde::Serialize;
use serde_json::json;

use super::Context;
use crate::{Exit, out, view};

pub fn roles(context: &Context) -> Result<Exit> {
    let project = context.project()?;
    let entry = |role: &Role| {
        json!({
            "name": role.name, "description": role.description, "source": role.source, "model": role.model,
            "tools": role.tools, "overrides": role.overrides,
        })
    };
    let short = |source: &str| {
        source
            .strip_prefix(&format!("{}/", project.checkout.root.display()))
            .unwrap_or(source)
            .to_owned()
    };
    let row = |role: &Role| {
        let tools = match role.tools.as_deref() {
            None => "all".to_owned(),
            Some([]) => "none".to_owned(),
            Some(tools) => headline(&tools.join(", "), 44),
        };
        let overridden: Vec<String> = role.overrides.iter().map(|source| short(source)).collect();
        let overrides = if overridden.is_empty() {
            String::new()
        } else {
            format!(" (overrides {})", overridden.join(", "))
        };
        vec![
            role.name.clone(),
            role.model.clone().unwrap_or_else(|| "default".to_owned()),
            tools,
            short(&role.source) + &overrides,
        ]
    };
    let heading = ["ROLE", "MODEL", "TOOLS", "SOURCE"].map(str::to_owned).to_vec();
    let entries: Vec<_> = project.roles.iter().map(entry).collect();
    context.show(&entries, |_| {
        view::table([heading].into_iter().chain(project.roles.iter().map(row)), "")
    })
}

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    ok: bool,
    /// What was found, or what is wrong and how to fix it.
    details: Vec<String>,
}

impl Finding {
    fn new<E: Into<Error>>(
        name: &'static str,
        result: std::result::Result<Vec<String>, E>,
    ) -> Self {
        match result.map_err(Into::into) {
            Ok(details) => Self { name, ok: true, details },
            Err(error) => Self {
                name,
                ok: false,
                details: [error.to_string()].into_iter().chain(error.hint()).collect(),
            },
        }
    }
}

pub fn doctor(context: &Context) -> Result<Exit> {
    let git =
        Finding::new("git", rota_workspace::git_version().map(|version| vec![version.to_string()]));
    let project = context.project();
    let settings = project.as_ref().map(|project| project.settings.clone()).unwrap_or_default();
    let sandbox =
        HostTools::for_checks(&context.home, &context.here, &settings, true).map(|host_tools| {
            let sandbox = host_tools.sandbox;
            let mut lines = Vec::from_iter(sandbox.kind.map(|kind| format!("{kind:?}")));
            lines.extend(sandbox.guarantees().into_iter().map(str::to_owned));
            lines.extend(sandbox.limits().iter().map(|limit| format!("A limit: {limit}.")));
            [lines, sandbox.remedy()].concat()
        });
    let mut runners = Runners::new(&settings);
    let runner = runners.choose_default().and_then(|()| {
        let own = project
            .iter()
            .flat_map(|project| project.roles.iter())
            .filter(|role| role.runner.is_some());
        let own = own.map(|role| Ok(format!("{}: {}", role.name, runners.check(role)?)));
        [runners.check(&Role::default())].into_iter().chain(own).collect()
    });
    let project = project.and_then(|project| {
        if let Some(problem) = &project.unread_guards {
            return Err(problem.clone().into());
        }
        let rehearsal = Rehearsal::new(&context.home, &project)?;
        let mut details = project.unhonoured.clone();
        if !project.trust.is_granted && !project.trust.asks.is_empty() {
            details.push("some of its settings wait for `rota trust`".to_owned());
        }
        let ok = rehearsal.runs.iter().all(|run| !run.result.stops_the_work());
        Ok(Finding { name: "project", ok, details: [describe(&rehearsal), details].concat() })
    });
    let project = project.unwrap_or_else(|error| Finding::new::<Error>("project", Err(error)));
    let findings = [git, Finding::new("sandbox", sandbox), Finding::new("runner", runner), project];
    context.show(&findings, |findings| {
        let rows = findings.iter().flat_map(|finding| {
            let labels = [(finding.name, if finding.ok { "ok" } else { "FAILED" })]
                .into_iter()
                .chain(std::iter::repeat(("", "")));
            labels.zip(&finding.details).map(|((name, state), detail)| {
                vec![name.to_owned(), state.to_owned(), detail.clone()]
            })
        });
        view::table(rows, "")
    })?;
    Ok(if findings.iter().all(|finding| finding.ok) { Exit::Done } else { Exit::Failed })
}

/// A line for the setup and for each check, with what a failure ran into.
fn describe(Rehearsal { run, runs }: &Rehearsal) -> Vec<String> {
    const SHOWN_LINES: usize = 12;
    let setup = run.setup().filter(|setup| !setup.is_empty());
    let mut lines = Vec::from_iter(setup.is_none().then(|| "setup none".to_owned()));
    let checks = run.named_checks().into_iter().map(|check| (check.name, check.command));
    for (name, command) in setup.map(|setup| ("setup".to_owned(), setup)).into_iter().chain(checks)
    {
        let Some(check) = runs.iter().find(|check| check.command == command) else {
            lines.push(format!(
                "{name} `{command}` {}",
                if name == "setup" { "passed" } else { "was not run" }
            ));
            continue;
        };
        let count = check.tests.as_ref().map(|tests| {
            format!(
                " ({} passed, {} failed, {} skipped)",
                tests.passed, tests.failed, tests.skipped
            )
        });
        let is_red = check.result.stops_the_work() || check.result == CheckResult::Tolerated;
        let result = if is_red { CheckResult::Failed } else { check.result };
        lines.push(format!("{name} `{command}` {result}{}", count.unwrap_or_default()));
        if is_red {
            let output: Vec<&str> =
                check.output.lines().filter(|line| !line.trim().is_empty()).collect();
            lines.extend(
                output[output.len().saturating_sub(SHOWN_LINES)..]
                    .iter()
                    .map(|line| format!("    {}", headline(line, 200))),
            );
            lines.extend(check.obstacles.iter().map(|obstacle| format!("  {obstacle}")));
        }
        if check.result == CheckResult::Tolerated {
            lines.push("  a run leaves this check out".to_owned());
        } else {
            lines.extend(check.remarks_on_base().iter().map(|remark| format!("  {remark}")));
        }
    }
    if run.checks().is_empty() {
        let next = if run.found.has_test_files && run.settings.check.is_none() {
            "a run asks the `setup` role to find one"
        } else {
            "results are unchecked"
        };
        lines.push(format!("check none, so {next}"));
    }
    lines
}

pub fn trust(context: &Context, only_shows: bool, revokes: bool) -> Result<Exit> {
    let project = context.project()?;
    let asks = &project.trust.asks;
    if !only_shows {
        project.set_trust(&context.home, !revokes)?;
    }
    let is_trusted = if only_shows { project.trust.is_granted } else { !revokes };
    if is_trusted && !only_shows && !asks.is_empty() {
        out::hint("take it back with `rota trust --revoke`");
    }
    context.show(&json!({ "trusted": is_trusted, "asks": asks }), |_| {
        match (asks.is_empty(), is_trusted) {
            (true, _) => "This repository asks for nothing that needs trust.".to_owned(),
            (false, true) => format!("Trusted, until these files change:\n  {}", asks.join("\n  ")),
            (false, false) => format!("Not trusted, and so ignored:\n  {}", asks.join("\n  ")),
        }
    })
}
