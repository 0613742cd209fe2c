//! The system prompt. It names no task or path, so all agents of a role share one cache entry.

use crate::board::{Charter, Goal};
use crate::guidance::Section;
use crate::policy::Policy;
use crate::report::Contract;
use crate::role::Role;

pub fn system(charter: &Charter, role: &Role, contract: Contract, policy: &Policy) -> String {
    let mut parts = vec![role.prompt.clone(), ground_rules(contract, policy)];

    let guidance = charter.guidance.iter().filter(|it| !it.is_local() && it.is_for(role, contract));
    let guidance: Vec<&str> = guidance.map(|section| section.text.as_str()).collect();
    if !guidance.is_empty() {
        parts.push(format!(
            "# Instructions from the user and the project\n\n{}",
            guidance.join("\n\n")
        ));
    }

    if contract == Contract::Change && !charter.commit_subjects.is_empty() {
        parts.push(format!(
            "# The project's latest commits\n{}",
            charter.commit_subjects.join("\n")
        ));
    }

    let (named, others): (Vec<_>, Vec<_>) =
        charter.skills.iter().partition(|skill| role.skills.contains(&skill.name));
    for skill in named {
        parts.push(format!(
            "# Skill: {}\nIts files are in {}\n\n{}",
            skill.name, skill.folder, skill.body
        ));
    }
    let takes_offers =
        role.tools.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool == "Skill"))
            && !role.disallowed_tools.iter().any(|tool| tool == "Skill");
    let offers: Vec<String> = (others.iter().filter(|skill| takes_offers && skill.offered))
        .map(|skill| format!("- {}: {} ({}/SKILL.md)", skill.name, skill.description, skill.folder))
        .collect();
    if !offers.is_empty() {
        parts.push(format!(
            "# Skills\nWhen one of these fits, read its file first and follow it.\n{}",
            offers.join("\n")
        ));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

/// What follows the rest of the system prompt, for the agents of one run.
pub fn goal(goal: &Goal) -> String {
    let mut text = String::new();
    if !goal.text.is_empty() {
        text += &format!(
            "\n\n# The person's goal\nYour own task is one part of this.\n\n{}",
            goal.text
        );
    }
    if !goal.criteria.is_empty() {
        text += "\n\n# What must be true in the end";
        text.extend(
            (1..).zip(&goal.criteria).map(|(number, criterion)| format!("\n{number}. {criterion}")),
        );
    }
    text
}

/// The instructions that are about some files only. Empty if there are none.
pub fn local_guidance<'a>(sections: impl IntoIterator<Item = &'a Section>) -> String {
    let part = |section: &Section| {
        format!("# Instructions for {}\n\n{}", section.paths.patterns().join(", "), section.text)
    };
    sections.into_iter().map(part).collect::<Vec<_>>().join("\n\n")
}

fn ground_rules(contract: Contract, policy: &Policy) -> String {
    let mut rules = vec!["You work unattended on one task, in a checkout of your own."];
    if policy.writes.is_some() {
        rules.push("Rota commits your files as you leave them, and runs the checks.");
    } else {
        rules.push("Nothing that you write there is kept.");
    }
    if policy.has_shell() {
        rules.push("Commands run in a sandbox, with a private git repository. Background processes and $TMPDIR last until you report.");
        if !policy.grants.network {
            rules.push("The network has only the package registries and granted hosts.");
        }
    }
    rules.push(match contract {
        Contract::Text => "Your final message is your report.",
        _ => "Finish by calling `report`.",
    });
    rules.join(" ")
}
