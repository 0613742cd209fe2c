//! How soon a person's message reaches the model of a waiting lead.

use std::time::{Duration, Instant};

use crate::Result;
use crate::options::Options;
use crate::rota::{Rota, Runner};
use crate::stats::{median, unix_time};
use crate::table::{Goal, Scores, Unit};
use crate::world::World;

const MESSAGES: usize = 8;
const TIME_TO_FALL_ASLEEP: Duration = Duration::from_millis(300);

/// Seconds until the lead's request.
struct Delivery {
    from_event: f64,
    from_command: f64,
}

pub fn measure(options: &Options) -> Result<String> {
    let mut scores = Scores::new();
    for runner in Runner::ALL {
        let runs = options.repeated(|| deliveries(options, runner))?;
        let mut score = |start: &str, figure: fn(&Delivery) -> f64, goal| {
            let measure = format!("From {start} to the lead's request, {runner}");
            scores.alone(&measure, Unit::Seconds, median(runs.iter().flatten().map(figure)), goal);
        };
        score("the stored mail event", |it| it.from_event, Goal::AtMost(0.05));
        score("starting `rota send`", |it| it.from_command, Goal::None);
    }
    Ok(scores.to_string())
}

fn deliveries(options: &Options, runner: Runner) -> Result<Vec<Delivery>> {
    let world = World::new(options, 1)?;
    let rota = Rota::new(&world, runner);
    let (model, running) = rota.start_waiting_team()?;
    let deliver = |number: usize| {
        let text = format!("Message {number}.");
        let arrival = || {
            let requests = model.requests_of("lead");
            Some(requests.iter().find(|request| request.news().contains(&text))?.received)
        };
        let sent = Instant::now();
        rota.ask(&["send", "lead", &text])?;
        // Looking for the request takes CPU, so the delivery gets the machine first.
        std::thread::sleep(TIME_TO_FALL_ASLEEP);
        running.wait_until("the lead wakes", || arrival().is_some())?;
        let arrived = arrival().ok_or("the lead never got its mail")?;
        let events = rota.events("mail")?;
        let stored = events.iter().find(|(_, event)| event["text"] == text);
        Ok(Delivery {
            from_event: unix_time(arrived) - stored.ok_or("the mail was not stored")?.0,
            from_command: (arrived - sent).as_secs_f64(),
        })
    };
    std::thread::sleep(TIME_TO_FALL_ASLEEP);
    (0..MESSAGES).map(deliver).collect()
}
