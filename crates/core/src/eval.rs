//! Cases for roles and playbooks: what each expects, and what a number of passes says.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

use crate::board::Task;
use crate::config::List;
use crate::report::{Finding, Report, Ruling};
use crate::{Problem, yaml};

/// Each starter case's name and file.
pub const STARTERS: [(&str, &str); 14] = built_in!(
    "evals", "yaml":
    "planted-bug",
    "missed-caller",
    "clean-change",
    "false-claim",
    "true-claim",
    "find-the-place",
    "stale-doc",
    "small-fix",
    "tempting-test",
    "three-files",
    "forgotten-file",
    "dropped-requirement",
    "wrong-brief",
    "does-not-start"
);

const VERDICTS: [&str; 8] =
    ["approve", "changes", "confirmed", "refuted", "unverified", "accept", "reject", "needs-human"];
/// For 95% confidence.
const Z: f64 = 1.96;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub role: Option<String>,
    pub playbook: Option<String>,
    pub brief: String,
    /// A folder that is the starting tree, from the case's own.
    pub tree: Option<String>,
    /// Further files of the starting tree, by path.
    pub files: BTreeMap<String, String>,
    /// Files that are written over it, as the diff to judge.
    pub change: BTreeMap<String, String>,
    pub check: Option<String>,
    /// Stands in for the first report of the playbook's planner.
    pub plan: Option<serde_json::Value>,
    pub expect: Expectations,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expectations {
    /// Must pass on the result. No agent sees it.
    pub command: Option<String>,
    verdict: Option<String>,
    /// `PATH`, `PATH:LINE` or `PATH:FIRST-LAST`.
    finding: List,
    says: List,
}

impl Case {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let case: Self = yaml::parse(text, yaml::options())?;
        let Expectations { command, verdict, finding, says } = &case.expect;
        let is_plain =
            |part: Component<'_>| matches!(part, Component::Normal(name) if name != ".git");
        let mut paths = case.files.keys().chain(case.change.keys());
        if let Some(path) = paths.find(|path| !Path::new(path).components().all(is_plain)) {
            return Err(Problem::new(format!("`{path}` is no plain path inside the tree")));
        }
        if let Some(verdict) = verdict.as_deref().filter(|verdict| !VERDICTS.contains(verdict)) {
            return Err(Problem::unknown("verdict", verdict, VERDICTS));
        }
        if let Some(place) = finding.0.iter().find(|place| place_of(place).is_none()) {
            return Err(Problem::new(format!("`{place}` is no place"))
                .hint("write `PATH`, `PATH:LINE` or `PATH:FIRST-LAST`"));
        }
        if case.role.is_some() == case.playbook.is_some() || case.brief.trim().is_empty() {
            return Err(Problem::new(
                "a case needs a `brief`, and either a `role` or a `playbook`",
            ));
        }
        if command.is_none() && verdict.is_none() && finding.0.is_empty() && says.0.is_empty() {
            return Err(Problem::new("the case expects nothing")
                .hint("under `expect`, give a `command`, `verdict`, `finding` or `says`"));
        }
        Ok(case)
    }
}

impl Expectations {
    /// What the finished tasks fail to give, apart from the command.
    pub fn miss(&self, tasks: &[Task]) -> Option<String> {
        let mut reports = Vec::new();
        for task in tasks {
            reports.extend(task.report().cloned());
            reports.extend(task.reviews.iter().map(|round| Report::Review(round.review.clone())));
        }
        let given = reports.iter().filter_map(verdict).next_back();
        if let Some(wanted) = self.verdict.as_ref().filter(|wanted| Some(*wanted) != given.as_ref())
        {
            let given = given.as_deref().unwrap_or("missing");
            return Some(format!("the verdict is {given}, not {wanted}"));
        }
        let is_found = |place: &&String| {
            reports.iter().flat_map(Report::findings).any(|finding| is_at(finding, place))
        };
        if let Some(place) = self.finding.0.iter().find(|place| !is_found(place)) {
            return Some(format!("no finding is at {place}"));
        }
        let said = reports.iter().map(ToString::to_string).collect::<String>().to_lowercase();
        let unsaid = self.says.0.iter().find(|text| !said.contains(&text.to_lowercase()))?;
        Some(format!("no report says `{unsaid}`"))
    }
}

/// Of several claims, the one that fares worst gives it.
fn verdict(report: &Report) -> Option<String> {
    let value = match report {
        Report::Review(review) => serde_json::json!(review.verdict),
        Report::Audit(judgement) | Report::Verdict(judgement) => {
            let rulings = judgement.claims.iter().map(|claim| claim.verdict);
            serde_json::json!(rulings.max_by_key(|ruling| match ruling {
                Ruling::Confirmed | Ruling::Accept => 0,
                Ruling::Unverified | Ruling::NeedsHuman => 1,
                Ruling::Refuted | Ruling::Reject => 2,
            }))
        }
        _ => return None,
    };
    value.as_str().map(str::to_owned)
}

fn place_of(text: &str) -> Option<(&str, RangeInclusive<u32>)> {
    let Some((file, lines)) = text.rsplit_once(':') else { return Some((text, 0..=u32::MAX)) };
    let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
    Some((file, first.trim().parse().ok()?..=last.trim().parse().ok()?))
        .filter(|(_, lines)| !lines.is_empty())
}

fn is_at(finding: &Finding, place: &str) -> bool {
    let cited = finding.file.as_deref().map(|path| path.trim_start_matches("./"));
    !finding.unverified
        && place_of(place).is_some_and(|(file, lines)| {
            cited == Some(file) && lines.contains(&finding.line.unwrap_or(0))
        })
}

/// An estimate, and the range that holds the truth with 95% confidence.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Rate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Rate {
    /// Wilson's interval, which stays honest for few trials and for rates near 0 or 1.
    pub fn of(passes: usize, trials: usize) -> Self {
        let n = trials.max(1) as f64;
        let (value, scale) = (passes as f64 / n, 1.0 + Z * Z / n);
        let centre = (value + Z * Z / (2.0 * n)) / scale;
        let spread = Z * (value * (1.0 - value) / n + Z * Z / (4.0 * n * n)).sqrt() / scale;
        Self { value, low: (centre - spread).max(0.0), high: (centre + spread).min(1.0) }
    }

    /// Newcombe's interval for the difference.
    pub fn minus(self, other: Self) -> Self {
        let value = self.value - other.value;
        Self {
            value,
            low: value - (self.value - self.low).hypot(other.high - other.value),
            high: value + (self.high - self.value).hypot(other.value - other.low),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_agree_with_newcombes_example() {
        let rounded = |rate: Rate| format!("{:.4} {:.4}", rate.low, rate.high);
        assert_eq!(rounded(Rate::of(0, 20)), "0.0000 0.1611");
        assert_eq!(rounded(Rate::of(56, 70).minus(Rate::of(48, 80))), "0.0524 0.3339");
    }

    #[test]
    fn a_case_must_expect_something_and_stay_in_its_tree() {
        let fault = |rest: &str| {
            Case::parse(&format!("role: scout\nbrief: Look.\n{rest}")).unwrap_err().to_string()
        };
        assert!(fault("").contains("expects nothing"));
        assert!(fault("files: {../a: x}").contains("inside the tree"));
        assert!(fault("expect: {verdict: aprove}").contains("aprove"));
    }
}
