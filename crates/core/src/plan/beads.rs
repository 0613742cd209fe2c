//! A Beads export: the plan that an epic makes, what holds a bead back, and what closes with it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use super::TaskSpec;
use crate::text::some_of;
use crate::{Millis, Problem};

/// The types that `bd ready` never offers, since they are no work for an agent.
const NO_WORK: [&str; 7] = ["gate", "merge-request", "molecule", "message", "agent", "role", "rig"];
const BLOCKING: [&str; 3] = ["blocks", "conditional-blocks", "waits-for"];

#[derive(Deserialize)]
struct Bead {
    id: String,
    title: String,
    status: String,
    issue_type: Option<String>,
    priority: Option<i64>,
    defer_until: Option<String>,
    pinned: Option<bool>,
    ephemeral: Option<bool>,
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

    fn is_work(&self) -> bool {
        self.ephemeral != Some(true)
            && !NO_WORK.contains(&self.issue_type.as_deref().unwrap_or_default())
    }

    fn is_deferred(&self, now: Millis) -> bool {
        let until = self.defer_until.as_ref().and_then(|time| time.parse::<jiff::Timestamp>().ok());
        self.status == "deferred" || until.is_some_and(|until| until.as_millisecond() > now)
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

pub struct Export {
    beads: Vec<Bead>,
    positions: HashMap<String, usize>,
    /// The positions of each grouping's children. A bead with children only groups them.
    children: HashMap<String, Vec<usize>>,
}

impl Export {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let mut export =
            Self { beads: Vec::new(), positions: HashMap::new(), children: HashMap::new() };
        for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
            let invalid = |error: serde_json::Error| {
                Problem::new(format!("this is not a bead: {error}")).at(index + 1)
            };
            let row: serde_json::Value = serde_json::from_str(line).map_err(invalid)?;
            if row.get("_type").is_none_or(|kind| kind == "issue") {
                let (bead, position) =
                    (Bead::deserialize(row).map_err(invalid)?, export.beads.len());
                for parent in bead.parents() {
                    export.children.entry(parent.to_owned()).or_default().push(position);
                }
                export.positions.insert(bead.id.clone(), position);
                export.beads.push(bead);
            }
        }
        Ok(export)
    }

    fn get(&self, id: &str) -> Option<&Bead> {
        self.positions.get(id).map(|position| &self.beads[*position])
    }

    fn children<'a>(&'a self, id: &str) -> impl Iterator<Item = &'a Bead> + use<'a> {
        self.children.get(id).into_iter().flatten().map(|position| &self.beads[*position])
    }

    /// `start` and all that `next` leads to from it, each once, nearest first.
    fn reach<'a, Next: Iterator<Item = &'a Bead>>(
        start: &'a Bead,
        next: impl Fn(&'a Bead) -> Next,
    ) -> Vec<&'a Bead> {
        let (mut all, mut seen, mut done) = (vec![start], BTreeSet::from([&start.id]), 0);
        while let Some(bead) = all.get(done).copied() {
            all.extend(next(bead).filter(|bead| seen.insert(&bead.id)));
            done += 1;
        }
        all
    }

    /// The bead and its ancestors.
    fn lineage<'a>(&'a self, bead: &'a Bead) -> Vec<&'a Bead> {
        Self::reach(bead, |bead| bead.parents().filter_map(|id| self.get(id)))
    }

    /// The bead and its descendants.
    fn family<'a>(&'a self, bead: &'a Bead) -> Vec<&'a Bead> {
        Self::reach(bead, |bead| self.children(&bead.id))
    }

    /// What is left to do of a bead. A grouping is finished when all that it holds is.
    fn open_leaves<'a>(&'a self, bead: &'a Bead) -> impl Iterator<Item = &'a Bead> {
        self.family(bead)
            .into_iter()
            .filter(|bead| bead.is_open() && !self.children.contains_key(&bead.id))
    }

    /// The ids that the bead or an ancestor is blocked by.
    fn blockers<'a>(&'a self, bead: &'a Bead) -> BTreeSet<&'a str> {
        let lineage = self.lineage(bead);
        let ids = lineage.iter().copied().flat_map(|bead| bead.edges(&BLOCKING));
        ids.filter(|id| lineage.iter().all(|bead| bead.id != *id)).collect()
    }

    /// The open beads that must be finished first, and any blocker that the export lacks. What a
    /// gate waits for is among them, so that the order holds once the gate is closed.
    fn awaited<'a>(&'a self, bead: &'a Bead) -> BTreeMap<&'a str, Option<&'a Bead>> {
        let (mut awaited, mut pending) = (BTreeMap::new(), Vec::from_iter(self.blockers(bead)));
        while let Some(id) = pending.pop() {
            let Some(blocker) = self.get(id) else {
                awaited.insert(id, None);
                continue;
            };
            for leaf in
                self.open_leaves(blocker).filter(|leaf| blocker.is_open() && leaf.id != bead.id)
            {
                if awaited.insert(leaf.id.as_str(), Some(leaf)).is_none() && !leaf.is_work() {
                    pending.extend(self.blockers(leaf));
                }
            }
        }
        awaited
    }

    pub fn assignee(&self, id: &str) -> Option<&str> {
        self.get(id)?.assignee.as_deref().filter(|name| !name.is_empty())
    }

    /// Why the bead may not be worked on now. The run itself orders the beads for which `is_own` holds.
    pub fn obstacle(
        &self,
        id: &str,
        is_own: &dyn Fn(&str) -> bool,
        actor: &str,
        now: Millis,
    ) -> Option<String> {
        let Some(bead) = self.get(id) else { return Some("its bead is gone".to_owned()) };
        let mut outside = self.awaited(bead);
        outside.retain(|id, _| !is_own(id));
        let is_gate = |bead: &&&Bead| bead.issue_type.as_deref() == Some("gate");
        if let Some(gate) = outside.values().flatten().find(is_gate) {
            Some(format!("it waits for the gate {} to be closed in Beads", gate.id))
        } else if !outside.is_empty() {
            Some(format!("it is blocked by {}, outside the epic", some_of(outside.keys())))
        } else if let Some(name) = self.assignee(id).filter(|name| *name != actor) {
            Some(format!("{name} has claimed it"))
        } else if let Some(deferred) = self.lineage(bead).iter().find(|bead| bead.is_deferred(now))
        {
            Some(format!("the bead {} is deferred", deferred.id))
        } else if bead.pinned == Some(true) {
            Some("its bead is pinned".to_owned())
        } else if !["open", "in_progress"].contains(&bead.status.as_str()) {
            Some(format!("its bead is {}", bead.status))
        } else {
            None
        }
    }

    /// Returns the epic's title and its tasks.
    pub fn plan(&self, epic: &str, now: Millis) -> Result<(String, Vec<TaskSpec>), Problem> {
        let all = || self.beads.iter().map(|bead| bead.id.as_str());
        let epic = self.get(epic).ok_or_else(|| Problem::unknown("bead", epic, all()))?;
        let mut leaves: Vec<&Bead> =
            self.open_leaves(epic).filter(|bead| bead.id != epic.id && bead.is_work()).collect();
        if leaves.is_empty() {
            return Err(Problem::new(format!("`{}` has no open children", epic.id)));
        }
        leaves.sort_by_key(|bead| (bead.priority.unwrap_or(2), self.positions[&bead.id]));
        let own: BTreeSet<&str> = leaves.iter().map(|bead| bead.id.as_str()).collect();
        let task = |bead: &&Bead| TaskSpec {
            after: self
                .awaited(bead)
                .into_keys()
                .filter(|id| own.contains(id))
                .map(Into::into)
                .collect(),
            held: self.obstacle(&bead.id, &|id| own.contains(id), "", now),
            ..TaskSpec::new(bead.id.as_str(), bead.brief())
        };
        Ok((epic.title.clone(), leaves.iter().map(task).collect()))
    }

    /// What to close, in order, once a bead's work has landed. `bd` closes no grouping by itself, and no
    /// bead that an open grouping blocks. An epic with no parent is left for the person.
    pub fn to_close<'a>(&'a self, id: &'a str) -> Vec<&'a str> {
        let Some(bead) = self.get(id) else { return vec![id] };
        let is_finished = |group: &&Bead| {
            let is_group =
                self.children.contains_key(&group.id) && group.parents().next().is_some();
            is_group && group.is_open() && self.open_leaves(group).all(|leaf| leaf.id == id)
        };
        let blockers =
            self.blockers(bead).into_iter().filter_map(|id| self.get(id)).filter(is_finished);
        let before =
            blockers.flat_map(|group| self.family(group).into_iter().rev()).filter(is_finished);
        let after = self.lineage(bead).into_iter().filter(is_finished);
        let ancestors =
            after.flat_map(|group| self.family(group).into_iter().rev()).filter(is_finished);
        let mut seen = BTreeSet::new();
        before
            .chain([bead])
            .chain(ancestors)
            .map(|bead| bead.id.as_str())
            .filter(|id| seen.insert(*id))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn bead(id: &str, parent: &str, blockers: &[&str], mut fields: Value) -> String {
        let edges = blockers.iter().map(|id| ("blocks", *id)).chain([("parent-child", parent)]);
        fields["dependencies"] = edges
            .filter(|(_, id)| !id.is_empty())
            .map(|(kind, id)| json!({ "depends_on_id": id, "type": kind }))
            .collect();
        (fields["id"], fields["title"]) = (id.into(), id.into());
        fields.as_object_mut().unwrap().entry("status").or_insert("open".into());
        fields.to_string()
    }

    fn export(beads: &[String]) -> Export {
        Export::parse(&[bead("epic", "", &[], json!({})), beads.join("\n")].join("\n")).unwrap()
    }

    fn tasks(export: &Export) -> Vec<String> {
        let show = |task: &TaskSpec| {
            format!(
                "{} after [{}] {}",
                task.id,
                some_of(&task.after),
                task.held.as_deref().unwrap_or("runs")
            )
        };
        export.plan("epic", 1_000).unwrap().1.iter().map(show).collect()
    }

    #[test]
    fn a_finished_grouping_blocks_nothing_and_is_closed_before_what_it_blocks() {
        let export = export(&[
            bead("group", "epic", &[], json!({})),
            bead("old", "group", &[], json!({ "status": "closed" })),
            bead("outer", "epic", &["group"], json!({})),
            bead("inner", "outer", &[], json!({})),
            bead("new", "inner", &[], json!({})),
        ]);
        assert_eq!(tasks(&export), ["new after [] runs"]);
        assert_eq!(export.to_close("new"), ["group", "new", "inner", "outer"]);
    }

    #[test]
    fn a_gate_is_no_task_and_holds_what_it_blocks() {
        let export = export(&[
            bead("build", "epic", &[], json!({})),
            bead("approval", "epic", &["build"], json!({ "issue_type": "gate" })),
            bead("ship", "epic", &["approval"], json!({})),
        ]);
        assert_eq!(
            tasks(&export),
            [
                "build after [] runs",
                "ship after [build] it waits for the gate approval to be closed in Beads"
            ]
        );
    }

    #[test]
    fn what_bd_ready_leaves_out_is_held() {
        let export = export(&[
            bead("later", "epic", &[], json!({ "defer_until": "1970-01-01T00:00:02Z" })),
            bead("child", "later", &[], json!({})),
            bead("due", "epic", &[], json!({ "defer_until": "1970-01-01T01:00:00.5+01:00" })),
            bead("note", "epic", &[], json!({ "pinned": true })),
            bead("wisp", "epic", &[], json!({ "ephemeral": true })),
            bead("taken", "epic", &[], json!({ "assignee": "rota-other" })),
        ]);
        assert_eq!(
            tasks(&export),
            [
                "child after [] the bead later is deferred",
                "due after [] runs",
                "note after [] its bead is pinned",
                "taken after [] rota-other has claimed it"
            ]
        );
    }
}
