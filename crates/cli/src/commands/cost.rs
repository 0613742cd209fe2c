//! `rota cost`: the ledger as a table, CSV or JSON.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rota_core::costs::{Jump, Key, Line, Sum};
use rota_core::text::{cost as dollars, duration, percent};
use rota_supervisor::Result;
use rota_supervisor::costs::By;
use serde_json::json;

use super::Context;
use crate::{Exit, out, view};

const KEYS: [&str; 6] = ["run", "task", "role", "model", "day", "week"];

#[derive(Args)]
pub struct Arguments {
    /// What each line is about; run, day and week cover all the project's runs
    #[arg(long, default_value = "task", value_parser = PossibleValuesParser::new(KEYS).try_map(|name| serde_json::from_value::<By>(name.into())))]
    by: By,
    /// Cover all the project's runs
    #[arg(long, conflicts_with = "run")]
    project: bool,
    /// Cover the runs of every project
    #[arg(long, conflicts_with_all = ["run", "project"])]
    all: bool,
    /// Print CSV, with no totals row
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub fn cost(context: &Context, arguments: &Arguments) -> Result<Exit> {
    let (by, spans_runs) = (arguments.by, matches!(arguments.by, By::Run | By::Day | By::Week));
    let home = &context.home;
    let stored = if arguments.all {
        None
    } else {
        Some(home.find_run(&context.here, context.run.as_deref())?)
    };
    let is_one_run = context.run.is_some() || !(spans_runs || arguments.project);
    let run = match &stored {
        Some(stored) if is_one_run => Some(stored.run.id.as_str()),
        _ => None,
    };
    let project = stored.as_ref().map(|stored| stored.project.as_str());
    let lines = home.costs(run, project, by)?;
    let jumps = if let Some(project) = project { home.cost_jumps(project)? } else { Vec::new() };
    let total = lines.iter().fold(Sum::default(), |total, line| total.plus(line.sum));
    if context.json {
        let with_rate = |mut value: serde_json::Value, sum: &Sum| {
            value["cache_hit_rate"] = sum.cache_hit_rate().into();
            value
        };
        let rows: Vec<_> = lines.iter().map(|line| with_rate(json!(line), &line.sum)).collect();
        out::json(
            &json!({ "rows": rows, "total": with_rate(json!(total), &total), "jumps": jumps }),
        );
        return Ok(Exit::Done);
    }
    out::data(&if arguments.csv {
        csv(&lines).map_err(std::io::Error::other)?
    } else {
        table(&lines, total, run.is_some() && by != By::Run)
    });
    for jump in &jumps {
        out::warning(&describe(jump));
    }
    Ok(Exit::Done)
}

fn cells(key: &Key) -> [&str; 6] {
    [&key.run, &key.task, &key.role, &key.model, &key.day, &key.week]
        .map(|part| part.as_deref().unwrap_or_default())
}

fn table(lines: &[Line], total: Sum, hides_run: bool) -> String {
    let Some(first) = lines.first() else { return "No model has been called.".to_owned() };
    let shown: Vec<usize> = (usize::from(hides_run)..KEYS.len())
        .filter(|part| !cells(&first.key)[*part].is_empty())
        .collect();
    let row = |keys: [&str; 6], figures: [String; 6]| {
        shown.iter().map(|part| keys[*part].to_owned()).chain(figures).collect::<Vec<_>>()
    };
    let figures = |sum: &Sum| {
        [
            sum.prompt_tokens().to_string(),
            sum.output_tokens.to_string(),
            percent(sum.cache_hit_rate()),
            duration(sum.time_ms),
            sum.rejected_evidence.to_string(),
            dollars(sum.cost_usd, sum.has_unknown_cost),
        ]
    };
    let heading = row(KEYS, ["in", "out", "cached", "time", "rejected", "cost"].map(str::to_owned));
    let mut rows = vec![heading.iter().map(|name| name.to_uppercase()).collect()];
    rows.extend(lines.iter().map(|line| row(cells(&line.key), figures(&line.sum))));
    let mut last = row([""; 6], figures(&total));
    last[0] = "total".to_owned();
    rows.push(last);
    view::table(rows, "")
}

fn csv(lines: &[Line]) -> std::result::Result<String, csv::Error> {
    let figures = |sum: &Sum| {
        [
            ("replies", sum.replies.to_string()),
            ("input_tokens", sum.input_tokens.to_string()),
            ("output_tokens", sum.output_tokens.to_string()),
            ("cache_read_tokens", sum.cache_read_tokens.to_string()),
            ("cache_write_tokens", sum.cache_write_tokens.to_string()),
            ("time_ms", sum.time_ms.to_string()),
            ("rejected_evidence", sum.rejected_evidence.to_string()),
            ("cache_hit_rate", format!("{:.4}", sum.cache_hit_rate())),
            ("cost_usd", format!("{:.8}", sum.cost_usd)),
            ("has_unknown_cost", sum.has_unknown_cost.to_string()),
        ]
    };
    // A spreadsheet takes a cell that starts with one of these for a formula.
    let as_text = |cell: &str| {
        if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
            format!("'{cell}")
        } else {
            cell.to_owned()
        }
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(KEYS.into_iter().chain(figures(&Sum::default()).map(|(name, _)| name)))?;
    for Line { key, sum } in lines {
        let values = figures(sum).map(|(_, value)| value);
        writer.write_record(cells(key).map(as_text).into_iter().chain(values))?;
    }
    writer.flush()?;
    Ok(String::from_utf8_lossy(writer.get_ref()).into_owned())
}

fn describe(jump: &Jump) -> String {
    format!(
        "{} took {} of the last seven days' cost, up from {} in the weeks before; its prompt {}",
        jump.role,
        percent(jump.share),
        percent(jump.earlier_share),
        if jump.prompt_changed { "changed in that time" } else { "did not change" }
    )
}
