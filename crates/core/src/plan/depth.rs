//! How much review a planned change gets.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::TaskSpec;
use crate::Problem;
use crate::policy::Paths;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Depth {
    Check,
    #[serde(rename = "self")]
    SelfReview,
    Independent,
    Full,
}

impl Depth {
    const NAMES: [(&str, Self); 4] = [
        ("check", Self::Check),
        ("self", Self::SelfReview),
        ("independent", Self::Independent),
        ("full", Self::Full),
    ];

    /// The depth for the tasks of one plan that change files. `structural` means that the planner
    /// says that the plan changes the architecture or the data model.
    pub fn of<'a>(writers: impl IntoIterator<Item = &'a TaskSpec>, structural: bool) -> Self {
        let mut files = BTreeSet::new();
        let mut open_ended = false;
        for task in writers {
            open_ended |=
                task.files.is_empty() || !task.files.iter().all(|f| Paths::is_one_file(f));
            files.extend(task.files.iter().map(|file| file.trim_start_matches("./")));
        }
        let modules: BTreeSet<&str> = files
            .iter()
            .map(|file| file.rsplit_once('/').map_or("", |(folder, _)| folder))
            .collect();
        match files.len() {
            5.. if modules.len() > 1 => Self::Full,
            _ if open_ended || structural || files.iter().any(|f| is_data_model(f)) => {
                Self::Independent
            }
            0 | 1 => Self::Check,
            2 | 3 => Self::SelfReview,
            _ => Self::Independent,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Check => "the check alone",
            Self::SelfReview => "each builder re-reads its own diff",
            Self::Independent | Self::Full => "an independent reviewer for each task",
        }
    }
}

impl std::str::FromStr for Depth {
    type Err = Problem;

    fn from_str(name: &str) -> Result<Self, Problem> {
        let known = Self::NAMES.iter().find(|(known, _)| *known == name);
        known.map(|(_, depth)| *depth).ok_or_else(|| {
            Problem::unknown("review depth", name, Self::NAMES.map(|(name, _)| name))
        })
    }
}

fn is_data_model(path: &str) -> bool {
    let is_schema = |part: &str| {
        matches!(part, "migrations" | "migrate" | "schema" | "schemas")
            || part.starts_with("schema.")
    };
    [".sql", ".proto", ".prisma", ".graphql"].iter().any(|ending| path.ends_with(ending))
        || path.split('/').any(is_schema)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn depth_follows_the_files() {
        let cases: [(&[&str], Depth); 9] = [
            (&["a.rs"], Depth::Check),
            (&["a.rs", "./a.rs"], Depth::Check),
            (&["a.rs", "b/c.rs", "Makefile"], Depth::SelfReview),
            (&["a.rs", "b.rs", "c.rs", "d/e.rs"], Depth::Independent),
            (&["s/a.rs", "s/b.rs", "s/c.rs", "s/d.rs", "s/e.rs"], Depth::Independent),
            (&["s/a.rs", "s/b.rs", "s/c.rs", "s/d.rs", "t/e.rs"], Depth::Full),
            (&["src/**"], Depth::Independent),
            (&["src"], Depth::Independent),
            (&["db/migrations/1.rb"], Depth::Independent),
        ];
        for (files, expected) in cases {
            let tasks: Vec<TaskSpec> = (files.iter())
                .map(|file| TaskSpec { files: vec![file.to_string()], ..TaskSpec::default() })
                .collect();
            assert_eq!(Depth::of(&tasks, false), expected, "{files:?}");
            assert!(Depth::of(&tasks, true) >= Depth::Independent);
        }
        assert_eq!(Depth::of([&TaskSpec::default()], false), Depth::Independent);
    }
}
