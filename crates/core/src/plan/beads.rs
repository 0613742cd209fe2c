//! From a Beads export to a plan: the open descendants of an epic, with their ids, order and text.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;

use super::TaskSpec;
use crate::Problem;
use crate::text::some_of;

/// The name under which Rota claims beads.
pub const ACTOR: &str = "rota";

#[derive(Deserialize)]
struct Bead {
    id: String,
    title: String,
    status: String,
    priority: Option<i64>,
    description: Option<String>,
    design: Option<String>,
    acceptance_criteria: Option<String>,
    notes: Option<String>,
    assignee: Option<String>,
    dependencies: Option<Vec<Edge>>,
}

#[derive(Deserialize)]
struct Edge {
    depends_on_id: String,
    #[serde(rename = "type")]
    kind: String,
}

impl Bead {
    fn is_open(&self) -> bool {
        !["closed", "tombstone"].contains(&self.status.as_str())
    }

    fn edges(&self, kinds: &'static [&str]) -> impl Iterator<Item = &str> {
        let edges = self
            .dependencies
            .iter()
            .flatten()
            .filter(|edge| kinds.contains(&edge.kind.replace('_', "-").as_str()));
        edges.map(|edge| edge.depends_on_id.as_str())
    }

    fn parents(&self) -> impl Iterator<Item = &str> {
        self.edges(&["parent-child"])
    }

    fn brief(&self) -> String {
        let parts = [
            ("", &self.description),
            ("Design:\n", &self.design),
            ("Acceptance criteria:\n", &self.acceptance_criteria),
            ("Notes:\n", &self.notes),
        ];
        let parts = parts.into_iter().filter_map(|(label, text)| {
            Some(format!("{label}{}", text.as_ref().filter(|text| !text.trim().is_empty())?))
        });
        parts.fold(self.title.clone(), |brief, part| format!("{brief}\n\n{part}"))
    }
}

/// Returns the epic's title and its tasks. A bead with children only groups them.
pub fn plan(export: &str, epic: &str) -> Result<(String, Vec<TaskSpec>), Problem> {
    let mut beads = Vec::new();
    for (index, line) in export.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        let invalid = |error: serde_json::Error| {
            Problem::new(format!("this is not a bead: {error}")).at(index + 1)
        };
        let row: serde_json::Value = serde_json::from_str(line).map_err(invalid)?;
        if row.get("_type").is_none_or(|kind| kind == "issue") {
            beads.push(Bead::deserialize(row).map_err(invalid)?);
        }
    }
    let by_id: HashMap<&str, &Bead> = beads.iter().map(|bead| (bead.id.as_str(), bead)).collect();
    let title = by_id
        .get(epic)
        .ok_or_else(|| Problem::unknown("bead", epic, beads.iter().map(|bead| bead.id.as_str())))?
        .title
        .clone();

    // The ids of a bead and of all its ancestors.
    let lineage = |bead: &'_ Bead| {
        let (mut all, mut pending) = (BTreeSet::new(), vec![bead.id.clone()]);
        while let Some(id) = pending.pop() {
            if all.insert(id.clone())
                && let Some(bead) = by_id.get(id.as_str())
            {
                pending.extend(bead.parents().map(str::to_owned));
            }
        }
        all
    };
    let groups: BTreeSet<&str> = beads.iter().flat_map(Bead::parents).collect();
    let leaves = beads.iter().filter(|bead| bead.is_open() && !groups.contains(bead.id.as_str()));
    let mut leaves: Vec<_> = leaves.map(|bead| (bead, lineage(bead))).collect();
    // A grouping is finished when all that it holds is, whatever its own status.
    let unfinished: BTreeSet<String> = leaves.iter().flat_map(|(_, ids)| ids.clone()).collect();
    leaves.retain(|(bead, lineage)| bead.id != epic && lineage.contains(epic));
    if leaves.is_empty() {
        return Err(Problem::new(format!("`{epic}` has no open children")));
    }
    leaves.sort_by_key(|(bead, _)| bead.priority.unwrap_or(2));
    let mut members: HashMap<&str, Vec<&str>> = HashMap::new();
    for (bead, lineage) in &leaves {
        for id in lineage {
            members.entry(id).or_default().push(&bead.id);
        }
    }

    let task = |(bead, lineage): &(&Bead, BTreeSet<String>)| {
        let blockers = lineage
            .iter()
            .filter_map(|id| by_id.get(id.as_str()))
            .flat_map(|bead| bead.edges(&["blocks", "conditional-blocks", "waits-for"]));
        let blockers = blockers.filter(|id| {
            !lineage.contains(*id)
                && by_id.get(id).is_none_or(|bead| bead.is_open() && unfinished.contains(*id))
        });
        let (inside, outside): (Vec<&str>, Vec<&str>) =
            blockers.partition(|id| members.contains_key(id));
        let held = match bead.assignee.as_deref().filter(|name| !name.is_empty() && *name != ACTOR)
        {
            _ if !outside.is_empty() => {
                Some(format!("it is blocked by {}, outside the epic", some_of(outside)))
            }
            Some(name) => Some(format!("{name} has claimed it")),
            None => ["blocked", "deferred", "pinned", "hooked"]
                .contains(&bead.status.as_str())
                .then(|| format!("its bead is {}", bead.status)),
        };
        let after = inside.iter().flat_map(|id| &members[id]).map(|id| (*id).into()).collect();
        TaskSpec { after, held, ..TaskSpec::new(bead.id.as_str(), bead.brief()) }
    };
    Ok((title, leaves.iter().map(task).collect()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_grouping_whose_children_are_closed_is_no_task_and_no_blocker() {
        let bead = |id: &str, status: &str, edges: &[(&str, &str)]| {
            let edges: Vec<_> = edges.iter().map(|(kind, other)| serde_json::json!({ "issue_id": id, "depends_on_id": other, "type": kind })).collect();
            serde_json::json!({ "id": id, "title": id, "status": status, "dependencies": edges })
                .to_string()
        };
        let export = [
            bead("epic", "open", &[]),
            bead("group", "open", &[("parent-child", "epic")]),
            bead("old", "closed", &[("parent-child", "group")]),
            bead("new", "open", &[("parent-child", "epic"), ("blocks", "group")]),
        ];
        let (_, tasks) = super::plan(&export.join("\n"), "epic").unwrap();
        assert_eq!(
            tasks.iter().map(|task| (task.id.as_str(), task.held.is_some())).collect::<Vec<_>>(),
            [("new", false)]
        );
    }
}
