//! A plan, as it is shown before it runs.

use rota_core::board::{Preview, PreviewTask};
use rota_core::text::{some_of, usd};

use super::{indented, table};

/// The commands that the run will use.
pub fn commands(preview: &Preview) -> String {
    let mut rows: Vec<(&str, String)> =
        preview.setup.iter().map(|setup| ("setup", setup.clone())).collect();
    rows.extend(preview.check_names.iter().map(String::as_str).zip(preview.checks.iter().cloned()));
    if preview.checks.is_empty()
        && preview.tasks.iter().all(|task| task.spec.check.is_none())
        && preview.tasks.iter().any(|task| task.can_write || task.spec.approve)
    {
        rows.push((
            "check",
            "none was found, so results are unchecked; give one with --check".to_owned(),
        ));
    }
    if preview.tasks.len() > 1 {
        rows.push((
            "alone",
            format!(
                "one agent would cost about {} to {}",
                usd(preview.solo_usd.0),
                usd(preview.solo_usd.1)
            ),
        ));
    }
    rows.extend(preview.criteria.iter().map(|criterion| ("in the end", criterion.clone())));
    rows.extend(preview.depth.map(|depth| ("review", depth.describe().to_owned())));
    if preview.has_acceptance {
        rows.push((
            "acceptance",
            "a reviewer runs the result, and holds it against the goal".to_owned(),
        ));
    }
    table(rows.into_iter().map(|(name, value)| vec![name.to_owned(), value]), "  ")
}

/// For a plan that the person wrote, and knows.
pub fn brief(preview: &Preview) -> String {
    const LISTED: usize = 30;
    let rows =
        preview.tasks.iter().take(LISTED).map(|task| vec![task.spec.id.to_string(), facts(task)]);
    format!("Plan: {}\n{}{}", preview.headline(), table(rows, "  "), commands(preview))
}

pub fn full(preview: &Preview) -> String {
    let mut text = format!("Plan: {}\n", preview.headline());
    if !preview.summary.is_empty() {
        text += &format!("\n{}", indented(&preview.summary, "  "));
    }
    for task in &preview.tasks {
        text += &format!(
            "\n  {}: {}\n{}",
            task.spec.id,
            facts(task),
            indented(&task.spec.brief, "      ")
        );
    }
    format!("{text}\n{}", commands(preview).trim_end())
}

/// For where there is no stderr to give them on.
pub fn with_warnings(preview: &Preview) -> String {
    preview
        .warnings()
        .iter()
        .fold(full(preview), |text, warning| format!("{text}\nwarning: {warning}"))
}

fn facts(task: &PreviewTask) -> String {
    let spec = &task.spec;
    let mut facts = vec![spec.role.clone()];
    facts.extend((!spec.after.is_empty()).then(|| format!("after {}", some_of(&spec.after))));
    if task.can_write {
        let files = if spec.files.is_empty() { &task.role_writes } else { &spec.files };
        facts.push(if files.is_empty() { "any file".to_owned() } else { files.join(", ") });
    }
    facts.extend(spec.check.iter().map(|check| format!("check `{check}`")));
    facts.extend(
        (!task.reviewers.is_empty()).then(|| format!("reviewed by {}", task.reviewers.join(", "))),
    );
    facts.join("; ")
}
