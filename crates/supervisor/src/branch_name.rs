//! The name of a run's branch.

use rota_core::Problem;
use rota_core::board::Run;
use rota_core::text::head;

use crate::project::Project;
use crate::{Home, Result};

const SLUG_LENGTH: usize = 40;

/// The person's own name for it, or else the config's template with a number if that is taken.
pub(crate) fn choose(
    home: &Home,
    project: &Project,
    run: &Run,
    own: Option<&str>,
) -> Result<String> {
    let checkout = &project.checkout;
    let name = match (own, &project.settings.branch) {
        (Some(own), _) => own.to_owned(),
        (None, Some(template)) => fill(template, run)?,
        // Git cannot have a branch `rota` beside one below it.
        (None, None) if checkout.check_branch_name("rota/run").is_err() => {
            fill("rota-{slug}", run)?
        }
        (None, None) => fill("rota/{slug}", run)?,
    };
    checkout.check_branch_name(&name)?;
    let branches = checkout.branches([&name, &format!("{name}-*")])?;
    let is_branch =
        |name: &String| branches.iter().any(|it| it == name || it.starts_with(&format!("{name}/")));
    if own.is_some() {
        let taken = Problem::new(format!("there is a branch {name} already"))
            .hint(format!("name a new one; to build on that one, add `--base {name}`"));
        return if is_branch(&name) { Err(taken.into()) } else { Ok(name) };
    }
    let runs = home.store.runs(Some(&checkout.root.to_string_lossy()), 100)?;
    let mut names = (1..).map(|n| if n == 1 { name.clone() } else { format!("{name}-{n}") });
    Ok(names
        .find(|name| !is_branch(name) && runs.iter().all(|stored| stored.run.branch != *name))
        .unwrap_or_default())
}

fn fill(template: &str, run: &Run) -> std::result::Result<String, Problem> {
    let words = slug::slugify(&run.title);
    let slug = match head(&words, SLUG_LENGTH + 1).rsplit_once('-') {
        Some((whole_words, _)) if words.len() > SLUG_LENGTH => whole_words,
        _ if words.is_empty() => "run",
        _ => head(&words, SLUG_LENGTH),
    };
    let name = match &run.goal.issue {
        Some(issue) => template.replace("{issue}", &issue.number.to_string()),
        // With no issue, the sign that joins its number to the rest goes too.
        None => ["{issue}-", "{issue}/", "{issue}_", "-{issue}", "/{issue}"]
            .iter()
            .fold(template.to_owned(), |name, blank| name.replace(blank, "")),
    };
    let date = jiff::ZonedDateTime::now().strftime("%Y-%m-%d").to_string();
    let name = name.replace("{slug}", slug).replace("{date}", &date).replace("{run}", &run.id);
    if name.contains(['{', '}']) {
        let problem = Problem::new(format!("the config's `branch` cannot be filled in: {name}"));
        return Err(problem.hint("it can have `{slug}`, `{issue}`, `{date}` and `{run}`"));
    }
    Ok(name)
}
