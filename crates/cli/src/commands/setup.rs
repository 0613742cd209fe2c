//! `roles`, `doctor` and `trust`.

use rota_core::Advice;
use rota_core::role::Role;
use rota_core::text::headline;
use rota_runner::Runners;
use rota_supervisor::{Error, HostTools, Result};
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
            let name = host_tools.sandbox.kind.map(|kind| format!("{kind:?}"));
            name.into_iter()
                .chain(host_tools.sandbox.guarantees().into_iter().map(str::to_owned))
                .collect()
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
        let command = |command: Option<String>| {
            command
                .filter(|command| !command.is_empty())
                .map_or("none".to_owned(), |command| format!("`{command}`"))
        };
        let waits_for_trust = !project.trust.is_granted && !project.trust.asks.is_empty();
        let (settings, _) = project.detect(None);
        let mut details = vec![
            format!("setup {}", command(settings.setup)),
            format!("check {}", command(settings.check)),
        ];
        if waits_for_trust {
            details.push("some of its settings wait for `rota trust`".to_owned());
        }
        Ok(details)
    });
    let findings = [
        git,
        Finding::new("sandbox", sandbox),
        Finding::new("runner", runner),
        Finding::new("project", project),
    ];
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
