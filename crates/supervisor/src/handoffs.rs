//! Keeps the hand-off files in the run's folder current.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use fs_err as fs;
use rota_core::board::{Board, TaskState};
use rota_core::event::{Event, Kind};
use rota_core::handoff;
use rota_core::report::Report;

pub fn write(folder: &Path, board: &Board, events: &[Event]) -> io::Result<()> {
    let plan = folder.join("plan.md");
    if !plan.exists() {
        board.preview(None).map_or(Ok(()), |preview| fs::write(&plan, handoff::plan(&preview)))?;
    }
    let is_news = |event: &&Event| {
        use TaskState::{Done, Failed, NeedsYou};
        matches!(
            event.kind,
            Kind::Reported { .. }
                | Kind::Checked(_)
                | Kind::Reviewed { .. }
                | Kind::Task { state: Done | NeedsYou | Failed, .. }
        )
    };
    let changed: BTreeSet<_> =
        events.iter().filter(is_news).filter_map(|event| event.task.as_ref()).collect();
    for task in changed.into_iter().filter_map(|id| board.task(id)) {
        let own = folder.join("tasks").join(task.id().as_str());
        fs::create_dir_all(&own)?;
        if let (Some(Report::Plan(_)), Some(preview)) =
            (task.report(), board.preview(Some(task.id())))
        {
            [&plan, &own.join("plan.md")]
                .iter()
                .try_for_each(|file| fs::write(file, handoff::plan(&preview)))?;
        } else if task.report().is_some() {
            fs::write(own.join("done.md"), handoff::done(task))?;
        }
        if !task.reviews.is_empty() {
            fs::write(own.join("review.md"), handoff::review(task))?;
        }
    }
    Ok(())
}
