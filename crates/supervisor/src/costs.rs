//! What runs have cost.

use jiff::ToSpan;
use jiff::civil::Date;
use rota_core::costs::{self, Jump, Key, Line};

use crate::{Home, Result};

/// The last week is compared with this many before it.
const EARLIER_WEEKS: i32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum By {
    Run,
    /// With a line for each role and model that worked on it.
    Task,
    Role,
    Model,
    Day,
    Week,
}

impl Home {
    /// The costs of `run` if it is given, or else of `project`, or else of all projects.
    pub fn costs(&self, run: Option<&str>, project: Option<&str>, by: By) -> Result<Vec<Line>> {
        let none = Key::default;
        Ok(costs::group(self.store.spending(run, project)?, |key| match by {
            By::Run => Key { run: key.run, ..none() },
            By::Task => Key { day: None, ..key },
            By::Role => Key { role: key.role, ..none() },
            By::Model => Key { model: key.model, ..none() },
            By::Day => Key { day: key.day, ..none() },
            By::Week => {
                let date = key.day.and_then(|day| day.parse::<Date>().ok());
                Key { week: date.map(|date| date.strftime("%G-W%V").to_string()), ..none() }
            }
        }))
    }

    /// The roles whose share of the last seven days is far above that of earlier weeks.
    pub fn cost_jumps(&self, project: &str) -> Result<Vec<Jump>> {
        let weeks_ago = |weeks: i32| {
            jiff::ZonedDateTime::now().date().saturating_sub(weeks.weeks()).to_string()
        };
        Ok(costs::jumps(
            &self.store.role_days(project, &weeks_ago(1 + EARLIER_WEEKS))?,
            &weeks_ago(1),
        ))
    }
}
