//! Figures and goals, as Markdown.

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

pub fn table<const N: usize>(heading: [&str; N], rows: &[[String; N]]) -> String {
    let rows: String = rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
    format!("| {} |\n|{}\n{rows}", heading.join(" | "), "---|".repeat(N))
}

/// Rota's figures, each held against its goal.
#[derive(Default)]
pub struct Scores(Vec<[String; 6]>);

impl Scores {
    pub fn table(&self) -> String {
        table(["Measure", "Rota", "Baseline", "Ratio", "Goal", "Met"], &self.0)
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
