//! How soon a task starts once the task before it is finished.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use rota_script::{Model, Reply, Request, Scenario};
use serde_json::json;

use crate::options::Options;
use crate::rota::{self, Rota, Runner};
use crate::running::Watch;
use crate::stats::{median, unix_time};
use crate::table::{Goal, Scores, Unit};
use crate::world::World;
use crate::{Result, native, work};

const CHAIN: usize = 9;
const TEAMMATES: [&str; 2] = ["w1", "w2"];

/// Long enough for the other teammate to fall idle, and for Rota to prepare what it can.
const WORK_TIME: Duration = Duration::from_millis(600);

/// Seconds until the dependant's first request.
struct Handover {
    from_landing: f64,
    from_report: f64,
}

pub fn measure(options: &Options) -> Result<String> {
    let teams = ("Agent Teams", median(options.repeated(|| in_a_team(options))?.concat()));
    let mut scores = Scores::new();
    for runner in Runner::ALL {
        let runs = options.repeated(|| in_rota(options, runner))?;
        let mut compare = |start: &str, figure: fn(&Handover) -> f64, goal| {
            let measure = format!("From {start} to the dependant's first request, {runner}");
            let time = median(runs.iter().flatten().map(figure));
            scores.against(&measure, Unit::Seconds, time, teams, goal);
        };
        compare("landing", |it| it.from_landing, Goal::TimesLess(5.0));
        compare("the report", |it| it.from_report, Goal::None);
    }
    Ok(scores.to_string())
}

fn in_rota(options: &Options, runner: Runner) -> Result<Vec<Handover>> {
    let mut tasks = work::tasks(CHAIN);
    tasks.iter_mut().skip(1).for_each(|task| task.after = vec![task.number - 1]);
    let reply_time = WORK_TIME / work::REPLIES as u32;
    let (world, model) = (World::new(options, CHAIN)?, rota::model(&tasks, reply_time)?);
    let rota = Rota::new(&world, runner);
    rota.run(&model, &tasks)?;
    let landings = rota.events("landed")?;
    let handover = |number: usize| {
        let reported = model.requests_of(&work::id(number)).last()?.received + reply_time;
        let started = model.requests_of(&work::id(number + 1)).first()?.received;
        Some(Handover {
            from_landing: unix_time(started) - landings.get(number - 1)?.0,
            from_report: (started - reported).as_secs_f64(),
        })
    };
    Ok((1..CHAIN)
        .map(handover)
        .collect::<Option<_>>()
        .ok_or("a task of the chain left no trace")?)
}

/// Two teammates take turns: each completes a task, and assigns the next to the other, who is idle.
fn in_a_team(options: &Options) -> Result<Vec<f64>> {
    let (tell, starts) = mpsc::channel::<(usize, Instant)>();
    let model = Model::start(Scenario::new().with(move |request| {
        let Some(number) = task_begun(request) else { return Some(between_tasks(request)) };
        tell.send((number, request.received)).ok()?;
        let next = json!({ "taskId": (number + 1).to_string(), "owner": TEAMMATES[number % 2] });
        let reply = native::complete_task(Reply::new(), number).call("TaskUpdate", next);
        Some(reply.after(work_time(number)))
    }))?;
    let world = World::new(options, CHAIN)?;
    let team = native::start_team(&world, &model, Watch::Time)?;
    let mut begun = Vec::new();
    team.wait_until("the team's last task begins", || {
        begun.extend(starts.try_iter());
        begun.len() >= CHAIN
    })?;
    let handovers = begun
        .iter()
        .zip(&begun[1..])
        .map(|(&(number, start), &(_, next))| (next - (start + work_time(number))).as_secs_f64());
    Ok(handovers.collect())
}

/// An idle teammate looks for mail twice a second, so the hand-overs are spread over that period.
fn work_time(number: usize) -> Duration {
    WORK_TIME + Duration::from_millis(500) * number as u32 / (CHAIN - 1) as u32
}

fn task_begun(request: &Request) -> Option<usize> {
    let role = native::role(request).filter(|role| role != native::LEAD)?;
    if role == TEAMMATES[0] && request.turn() == 1 {
        return Some(1);
    }
    let news = request.news();
    news.split_once(r#""type":"task_assignment","taskId":""#)?.1.split('"').next()?.parse().ok()
}

fn between_tasks(request: &Request) -> Reply {
    match (native::role(request).as_deref(), request.turn()) {
        (None, _) => native::side_reply(),
        (Some(native::LEAD), 0) => native::load_tool(Reply::new(), "TaskCreate"),
        (Some(native::LEAD), 1) => {
            TEAMMATES.iter().fold(native::create_tasks(&work::tasks(CHAIN)), |reply, name| {
                native::spawn_teammate(reply, name, "Do the tasks that you are assigned.")
            })
        }
        (Some(_), 0) => native::load_tool(Reply::new(), "TaskUpdate"),
        _ => Reply::new().say("Waiting."),
    }
}
