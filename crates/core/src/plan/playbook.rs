//! Playbooks: plans with a `{{ goal }}` in their briefs.

use minijinja::{Environment, UndefinedBehavior, context};

use super::Draft;
use crate::Problem;

/// Plan, approve, build, check, review: what `rota run GOAL` does.
pub const FEATURE: &str = include_str!("../../builtin/playbooks/feature.yaml");

/// Reads a playbook and fills in the goal. The YAML is read first, so a goal stays text.
pub fn instantiate(text: &str, goal: &str) -> Result<Draft, Problem> {
    let mut draft = Draft::parse(text)?;
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    for index in 0..draft.tasks.len() {
        let brief = templates.render_str(&draft.tasks[index].brief, context! { goal });
        draft.tasks[index].brief = brief.map_err(|error| {
            Problem::new(format!("the brief cannot be filled in: {error}"))
                .at(draft.line(index, "brief", ""))
                .hint("the only variable is `{{ goal }}`")
        })?;
    }
    Ok(draft)
}
