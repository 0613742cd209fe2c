//! Figures and goals, as Markdown.

use std::fmt;

#[derive(Clone, Copy)]
pub enum Unit {
    Count,
    Seconds,
    Bytes,
    ShareOfCore,
}

#[derive(Clone, Copy)]
pub enum Goal {
    /// The figure is only for information.
    None,
    AtMost(f64),
    TimesLess(f64),
    AtMostTimes(f64),
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Count => format!("{value}"),
            Self::Seconds if value < 1.0 => format!("{:.1} ms", value * 1e3),
            Self::Seconds => format!("{value:.2} s"),
            Self::Bytes if value < 1e6 => format!("{:.0} KB", value / 1e3),
            Self::Bytes => format!("{:.1} MB", value / 1e6),
            Self::ShareOfCore => format!("{:.3}%", value * 100.0),
        }
    }
}

pub struct Table {
    heading: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(heading: &[&str]) -> Self {
        Self { heading: heading.iter().map(|&cell| cell.to_owned()).collect(), rows: Vec::new() }
    }

    pub fn push(&mut self, row: impl Into<Vec<String>>) {
        self.rows.push(row.into());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "| {} |\n|{}", self.heading.join(" | "), "---|".repeat(self.heading.len()))?;
        self.rows.iter().try_for_each(|row| writeln!(out, "| {} |", row.join(" | ")))
    }
}

/// Rota's figures, each held against its goal.
pub struct Scores(Table);

impl Scores {
    pub fn new() -> Self {
        Self(Table::new(&["Measure", "Rota", "Baseline", "Ratio", "Goal", "Met"]))
    }

    pub fn alone(&mut self, measure: &str, unit: Unit, rota: f64, goal: Goal) {
        let [goal, met] = verdict(goal, unit, rota, f64::NAN);
        self.0.push([measure.to_owned(), unit.show(rota), String::new(), String::new(), goal, met]);
    }

    pub fn against(
        &mut self,
        measure: &str,
        unit: Unit,
        rota: f64,
        (name, baseline): (&str, f64),
        goal: Goal,
    ) {
        let ratio = if rota == 0.0 {
            String::new()
        } else if rota < baseline {
            format!("{:.2}x less", baseline / rota)
        } else {
            format!("{:.2}x as much", rota / baseline)
        };
        let [goal, met] = verdict(goal, unit, rota, baseline);
        let baseline = format!("{} ({name})", unit.show(baseline));
        self.0.push([measure.to_owned(), unit.show(rota), baseline, ratio, goal, met]);
    }
}

impl fmt::Display for Scores {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// The goal in words, and whether it is met.
fn verdict(goal: Goal, unit: Unit, rota: f64, baseline: f64) -> [String; 2] {
    let (words, limit) = match goal {
        Goal::None => return Default::default(),
        Goal::AtMost(limit) => (format!("at most {}", unit.show(limit)), limit),
        Goal::TimesLess(times) => (format!("{times}x less"), baseline / times),
        Goal::AtMostTimes(times) => (format!("at most {times}x"), baseline * times),
    };
    [words, if rota <= limit { "yes" } else { "**no**" }.to_owned()]
}
