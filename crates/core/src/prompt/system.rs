//! The system prompt. It names no task or path, so all agents of a role share one cache entry.

use crate::board::Charter;
use crate::policy::Policy;
use crate::report::Contract;
use crate::role::{PLANNER, REVIEWER, Role};

pub fn system(charter: &Charter, role: &Role, contract: Contract, policy: &Policy) -> String {
    let mut parts = vec![role.prompt.clone(), ground_rules(contract, policy)];

    let used_as = match contract {
        Contract::Plan => PLANNER,
        Contract::Review => REVIEWER,
        _ => &role.name,
    };
    let is_for_role = |audience: &[String]| {
        audience.is_empty() || audience.iter().any(|name| *name == role.name || name == used_as)
    };
    let guidance = charter
        .guidance
        .iter()
        .filter(|section| !role.omit_guidance && is_for_role(&section.audience));
    let guidance: Vec<&str> = guidance.map(|section| section.text.as_str()).collect();
    if !guidance.is_empty() {
        parts.push(format!(
            "# Instructions from the user and the project\n\n{}",
            guidance.join("\n\n")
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

fn ground_rules(contract: Contract, policy: &Policy) -> String {
    let mut rules = vec!["You work unattended on one task, in a checkout of your own."];
    if policy.writes.is_some() {
        rules.push("Rota commits your changes and runs the checks; git is read-only for you.");
    } else {
        rules.push("Nothing that you write there is kept.");
    }
    if policy.has_shell() && policy.grants.network {
        rules.push("Shell commands run in a sandbox, and their processes end with them.");
    } else if policy.has_shell() {
        rules.push(
            "Shell commands run in a sandbox, and their processes end with them. Only a plain \
             package install, as a command of its own, has the network.",
        );
    }
    rules.push(match contract {
        Contract::Text => "Your final message is your report.",
        _ => "Finish by calling `report`.",
    });
    rules.join(" ")
}
