//! `merge`, `pr`, `discard` and `clean`.

use std::io::IsTerminal;
use std::path::Path;

use indicatif::HumanBytes;
use rota_core::Problem;
use rota_core::config::MergeStyle;
use rota_core::handoff::change_summary;
use rota_supervisor::project::Project;
use rota_supervisor::{Error, MergeOptions, PullOptions, Result};
use rota_workspace::Checkout;
use serde_json::json;

use super::{Context, follow};
use crate::args::{Merge, Pr, Supervision};
use crate::{Exit, out};

pub fn merge(context: &mut Context, arguments: Merge) -> Result<Exit> {
    let stored = context.home.find_run(&context.here, context.run.as_deref())?;
    let style = if arguments.squash || arguments.message.is_some() {
        MergeStyle::Squash
    } else if arguments.rebase {
        MergeStyle::Rebase
    } else if arguments.no_squash {
        MergeStyle::Merge
    } else {
        // A config that has been broken since must not keep the person from their work.
        let project =
            Project::load(&context.home, &Path::new(&stored.project).join(&stored.run.folder));
        project.map_or(stored.run.settings.merge, |project| project.settings.merge)
    };
    let options = MergeOptions {
        is_partial: arguments.partial,
        is_confined: !arguments.no_sandbox,
        style,
        message: arguments.message,
    };
    let merged = context.home.merge(&stored.run.id, &options)?;
    merged.warnings.iter().for_each(|warning| out::warning(warning));
    context.show(&merged, |merged| {
        if merged.was_there {
            return "Your checkout has all of the run's work already.".to_owned();
        }
        let checks: Vec<String> =
            merged.checks.iter().map(|run| format!("`{}` {}", run.command, run.result)).collect();
        let checks = if checks.is_empty() { "unchecked".to_owned() } else { checks.join(", ") };
        let into = merged.into.as_deref().unwrap_or("your checkout");
        format!("Merged into {into}: {}, {checks}.", change_summary(&merged.changes))
    })
}

pub fn pull_request(context: &mut Context, arguments: Pr) -> Result<Exit> {
    let Pr { partial, remote, base, follow, supervision, options } = arguments;
    if !follow && supervision != Supervision::default() {
        return Err(Problem::new("without `--follow`, `rota pr` runs no agent")
            .hint("add `--follow`, or leave the options for a run out")
            .into());
    }
    let run = context.run_id()?;
    // A follower pushes by itself, once it has finished any work and taken in others' commits.
    if !(follow && context.home.has_pull_request(&run)) {
        let request = context.home.pull_request(
            &run,
            &PullOptions { is_partial: partial, remote, base, others: options },
        )?;
        request.warnings.iter().for_each(|warning| out::warning(warning));
        if !follow {
            return context.show(&request, |request| request.url.clone());
        }
    }
    context.home.set_followed(&run, true)?;
    follow::follow(context, &run, &supervision)
}

pub fn discard(context: &mut Context, is_sure: bool) -> Result<Exit> {
    let run = context.run_id()?;
    context.home.ensure_unsupervised(&run)?;
    let losses = context.home.losses(&run)?;
    losses.iter().for_each(|loss| out::warning(&format!("this loses {loss}")));
    if !losses.is_empty() && !is_sure && !confirms(&format!("Discard run {run}? [y/N] "))? {
        return Err(Error::Refused(
            Problem::new("nothing was removed").hint("`rota discard --yes` does not ask"),
        ));
    }
    context.home.discard(&run)?;
    context.show(&json!({ "run": run, "lost": losses }), |_| {
        format!("Discarded run {run}. Its record stays.")
    })
}

/// False where there is no terminal to ask in.
fn confirms(question: &str) -> std::io::Result<bool> {
    let mut answer = String::new();
    if std::io::stdin().is_terminal() {
        out::prompt(question);
        std::io::stdin().read_line(&mut answer)?;
    }
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

pub fn clean(context: &Context, is_all: bool) -> Result<Exit> {
    let root =
        (!is_all).then(|| Checkout::find(&context.here)).transpose()?.map(|checkout| checkout.root);
    context.show(&context.home.clean(root.as_deref())?, |cleaning| {
        let removed = cleaning.removed.iter().map(|what| format!("Removed {what}.\n"));
        let kept = cleaning.kept.iter().map(|what| format!("Kept {what}.\n"));
        let lines: String = removed.chain(kept).collect();
        format!("{lines}Freed {}.", HumanBytes(cleaning.freed_bytes))
    })
}
