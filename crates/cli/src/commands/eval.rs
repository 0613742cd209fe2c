//! `rota eval`: pass rates, costs and times, for one variant or two.

use std::path::Path;

use clap::Args;
use rota_core::Problem;
use rota_core::eval::{Rate, STARTERS};
use rota_core::text::{duration, percent, usd};
use rota_supervisor::Result;
use rota_supervisor::eval::{self, EvalRunner, Trial, Variant};
use rota_supervisor::project::read_strictly;
use serde::Serialize;
use serde_json::json;

use super::Context;
use crate::{Exit, out, view};

#[derive(Args)]
pub struct Arguments {
    /// The cases to run [default: all in .rota/evals, or else the starter cases]
    cases: Vec<String>,
    /// Use the starter cases, though the project has its own
    #[arg(long)]
    starters: bool,
    /// List the cases, and run none
    #[arg(long)]
    list: bool,
    /// Print a starter case, to copy
    #[arg(long, value_name = "CASE")]
    show: Option<String>,
    /// How often to run each
    #[arg(long, value_name = "N", default_value = "3", value_parser = clap::value_parser!(u16).range(1..))]
    repeat: u16,
    /// Change the cases: role=NAME, playbook=NAME, model=NAME, runner=NAME or prompt=FILE, joined by commas
    #[arg(long, value_name = "CHANGES")]
    with: Option<String>,
    /// Compare with a second variant, written as for --with
    #[arg(long, value_name = "CHANGES")]
    against: Option<String>,
    /// Exit 1 if the first variant's pass rate is below this, such as 0.8 or 80%
    #[arg(long, value_name = "RATE", default_value = "0.8", value_parser = rate)]
    threshold: f64,
    /// The most that all trials may cost
    #[arg(long, value_name = "USD", default_value = "20", value_parser = crate::args::dollars)]
    budget: f64,
    /// Let agents run commands with all your rights
    #[arg(long)]
    no_sandbox: bool,
}

#[derive(Serialize)]
struct Tally {
    variant: String,
    /// `None` for the variant as a whole.
    case: Option<String>,
    passes: usize,
    pass_rate: Rate,
    mean_cost_usd: f64,
    mean_time_ms: u64,
    trials: Vec<Trial>,
}

impl Tally {
    fn new(variant: &str, case: Option<&str>, trials: Vec<Trial>) -> Self {
        let passes = trials.iter().filter(|trial| trial.miss.is_none()).count();
        let count = trials.len().max(1);
        Self {
            variant: variant.to_owned(),
            case: case.map(str::to_owned),
            passes,
            pass_rate: Rate::of(passes, trials.len()),
            mean_cost_usd: trials.iter().map(|trial| trial.cost_usd).sum::<f64>() / count as f64,
            mean_time_ms: trials.iter().map(|trial| trial.time_ms).sum::<u64>() / count as u64,
            trials,
        }
    }

    fn row(&self) -> Vec<String> {
        let Rate { value, low, high } = self.pass_rate;
        vec![
            self.case.clone().unwrap_or_else(|| "all".to_owned()),
            self.variant.clone(),
            format!("{}/{}", self.passes, self.trials.len()),
            format!("{} ({} to {})", percent(value), percent(low), percent(high)),
            usd(self.mean_cost_usd),
            duration(self.mean_time_ms),
        ]
    }
}

pub fn eval(context: &mut Context, arguments: &Arguments) -> Result<Exit> {
    if let Some(name) = &arguments.show {
        let starter = STARTERS.iter().find(|starter| starter.0 == name);
        let (_, text) = starter.ok_or_else(|| {
            Problem::unknown("starter case", name, STARTERS.map(|starter| starter.0))
        })?;
        return context.show(text, |text| (*text).to_owned());
    }
    let mut cases = eval::cases(&context.project()?, arguments.starters)?;
    for name in &arguments.cases {
        if cases.iter().all(|case| case.name != *name) {
            let known = cases.iter().map(|case| case.name.as_str());
            return Err(Problem::unknown("case", name, known).into());
        }
    }
    cases.retain(|case| arguments.cases.is_empty() || arguments.cases.contains(&case.name));
    if arguments.list {
        let names: Vec<&str> = cases.iter().map(|case| case.name.as_str()).collect();
        return context.show(&names, |names| names.join("\n"));
    }
    let with = arguments.with.as_deref();
    let mut variants = vec![(with.unwrap_or("as written"), variant(with.unwrap_or_default())?)];
    if let Some(changes) = &arguments.against {
        if changes == variants[0].0 {
            return Err(Problem::new("the two variants are the same")
                .hint("`--repeat` shows how much one varies")
                .into());
        }
        variants.push((changes, variant(changes)?));
    }

    let mut eval_runner = EvalRunner {
        here: &context.here,
        is_confined: !arguments.no_sandbox,
        budget: arguments.budget,
    };
    for (_, variant) in &variants {
        for case in &cases {
            eval_runner.vet(&context.home, &case.case, variant)?;
        }
    }
    let (mut tallies, mut fault) = (Vec::new(), None);
    for (case, (label, variant)) in
        cases.iter().flat_map(|case| variants.iter().map(move |variant| (case, variant)))
    {
        let mut trials = Vec::new();
        while trials.len() < arguments.repeat.into() && fault.is_none() {
            match eval_runner.try_once(&mut context.home, case, variant) {
                Ok(trial) => {
                    let outcome = trial.miss.as_deref().unwrap_or("passed");
                    out::progress(&format!(
                        "  {}  {label}  run {}  {outcome}",
                        case.name, trial.run
                    ));
                    trials.push(trial);
                }
                Err(error) => fault = Some(error),
            }
        }
        if !trials.is_empty() {
            tallies.push(Tally::new(label, Some(&case.name), trials));
        }
    }
    let whole = |label: &str| {
        let own = tallies.iter().filter(|tally| tally.variant == label);
        Tally::new(label, None, own.flat_map(|tally| tally.trials.clone()).collect())
    };
    let totals: Vec<Tally> = variants.iter().map(|(label, _)| whole(label)).collect();
    let difference = match &totals[..] {
        [first, second] if fault.is_none() => Some(first.pass_rate.minus(second.pass_rate)),
        _ => None,
    };
    // What was paid for is shown, even if the rest could not be run.
    if !tallies.is_empty() {
        let heading =
            ["CASE", "VARIANT", "PASSED", "RATE (95% INTERVAL)", "COST EACH", "TIME EACH"];
        let mut rows = vec![heading.map(str::to_owned).to_vec()];
        rows.extend(tallies.iter().chain(&totals).map(Tally::row));
        let text = view::table(rows, "") + &difference.map(compare).unwrap_or_default();
        let data = json!({ "cases": tallies, "totals": totals, "difference": difference });
        context.show(&data, |_| text)?;
    }
    match fault {
        Some(error) => Err(error),
        None if totals[0].pass_rate.value < arguments.threshold => Ok(Exit::Failed),
        None => Ok(Exit::Done),
    }
}

fn compare(Rate { value, low, high }: Rate) -> String {
    let verdict = if low > 0.0 {
        "the first variant is better"
    } else if high < 0.0 {
        "the second variant is better"
    } else {
        "these trials cannot tell them apart"
    };
    format!(
        "Difference: {:+.0} points ({:+.0} to {:+.0}); {verdict}.",
        value * 100.0,
        low * 100.0,
        high * 100.0
    )
}

fn variant(changes: &str) -> Result<Variant> {
    let mut variant = Variant::default();
    for change in changes.split(',').map(str::trim).filter(|change| !change.is_empty()) {
        match change.split_once('=').unwrap_or((change, "")) {
            (key, "") => {
                return Err(Problem::new(format!("`{key}` has no value"))
                    .hint("write it as in `model=haiku`")
                    .into());
            }
            ("role", name) => variant.role = Some(name.to_owned()),
            ("playbook", name) => variant.playbook = Some(name.to_owned()),
            ("model", name) => variant.model = Some(name.to_owned()),
            ("runner", name) => variant.runner = Some(name.to_owned()),
            ("prompt", file) => variant.prompt = Some(read_strictly(Path::new(file))?),
            (key, _) => {
                let known = ["role", "playbook", "model", "runner", "prompt"];
                return Err(Problem::unknown("change", key, known).into());
            }
        }
    }
    Ok(variant)
}

fn rate(text: &str) -> std::result::Result<f64, String> {
    let (number, scale) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let rate = number.parse::<f64>().ok().map(|number| number / scale);
    rate.filter(|rate| (0.0..=1.0).contains(rate))
        .ok_or_else(|| "give a rate from 0 to 1, such as 0.8 or 80%".to_owned())
}
