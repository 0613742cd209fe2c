//! `merge`, `pr` and `clean`.

use indicatif::HumanBytes;
use rota_core::handoff::change_summary;
use rota_supervisor::Result;
use rota_workspace::Checkout;

use super::Context;
use crate::{Exit, out};

pub fn merge(context: &mut Context, is_partial: bool, is_confined: bool) -> Result<Exit> {
    let merged = context.home.merge(&context.run_id()?, is_partial, is_confined)?;
    merged.warnings.iter().for_each(|warning| out::warning(warning));
    context.show(&merged, |merged| {
        if merged.changes.is_empty() {
            return "Your checkout has all of the run's work already.".to_owned();
        }
        let checks: Vec<String> =
            merged.checks.iter().map(|run| format!("`{}` {}", run.command, run.result)).collect();
        let checks = if checks.is_empty() { "unchecked".to_owned() } else { checks.join(", ") };
        let into = merged.into.as_deref().unwrap_or("your checkout");
        format!("Merged into {into}: {}, {checks}.", change_summary(&merged.changes))
    })
}

pub fn pull_request(
    context: &mut Context,
    is_partial: bool,
    remote: Option<&str>,
    options: &[String],
) -> Result<Exit> {
    let request = context.home.pull_request(&context.run_id()?, is_partial, remote, options)?;
    request.warnings.iter().for_each(|warning| out::warning(warning));
    context.show(&request, |request| request.url.clone())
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
