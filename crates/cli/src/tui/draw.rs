//! Draws the screen. Every state is a word, so nothing depends on colour.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{
    Block, BorderType, Borders, Cell, LineGauge, Padding, Paragraph, Row, Table, Wrap,
};
use rota_core::action::{ActionKind, sentence};
use rota_core::board::{HoldKind, RunState, TaskState};
use rota_core::text::{cost, duration, headline, inert, some_of, usd, words};
use rota_supervisor::live::RunView;

use super::keys::Screen;
use super::page::Subject;

const LISTED_NEEDS: usize = 4;

pub fn screen(frame: &mut Frame<'_>, screen: &mut Screen) {
    let needs = if screen.page.is_some() { Vec::new() } else { needs(&screen.run_view) };
    let needs_height = if needs.is_empty() { 0 } else { needs.len() as u16 + 2 };
    let [top, urgent, middle, bottom] =
        Layout::vertical([Length(2), Length(needs_height), Fill(1), Length(3)]).areas(frame.area());
    header(frame, top, &screen.run_view);
    let frame_of_needs = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(Color::Yellow)
        .padding(Padding::horizontal(1))
        .title(" Needs you ".bold());
    frame.render_widget(Paragraph::new(needs).block(frame_of_needs), urgent);
    if screen.page.is_some() {
        page(frame, middle, screen)
    } else {
        let result = result(&screen.run_view, middle.width);
        // The tasks keep a few rows, so that each can still be picked.
        let height = (result.len() as u16).min(middle.height.saturating_sub(5));
        let [tasks, below] = Layout::vertical([Fill(1), Length(height)]).areas(middle);
        board(frame, tasks, screen);
        frame.render_widget(Paragraph::new(result), below);
    }
    footer(frame, bottom, screen);
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
}

fn plain(text: &str) -> String {
    inert(&headline(text, 400)).replace('\t', " ")
}

fn colour(state: TaskState) -> Color {
    use TaskState::*;
    match state {
        Done => Color::Green,
        Running | Checking | Reviewing | Landing => Color::Cyan,
        NeedsYou | Paused => Color::Yellow,
        Failed | Blocked => Color::Red,
        Waiting | Ready | Cancelled | Dropped => Color::Reset,
    }
}

fn header(frame: &mut Frame<'_>, area: Rect, run_view: &RunView) {
    let status = &run_view.status;
    let [first, second] = Layout::vertical([Length(1); 2]).areas(area);
    let [title, run] =
        Layout::horizontal([Fill(1), Length(status.run.len() as u16 + 1)]).areas(first);
    frame.render_widget(plain(&status.title).bold(), title);
    frame.render_widget(Line::from(status.run.as_str().dim()).right_aligned(), run);
    let done = status.tasks.iter().filter(|task| task.state == TaskState::Done).count();
    let label = format!(
        "{} · {done}/{} done · {} of {}",
        words(status.state),
        status.tasks.len(),
        cost(status.cost_usd, status.has_unknown_cost),
        usd(status.budget_usd)
    );
    let spent = (status.cost_usd / status.budget_usd).clamp(0.0, 1.0);
    let gauge = LineGauge::default().ratio(spent).label(label).filled_symbol("━");
    frame.render_widget(gauge.filled_style(Color::Cyan).unfilled_style(Style::new().dim()), second);
}

fn needs(run_view: &RunView) -> Vec<Line<'static>> {
    let (places, status) = (run_view.needs(), &run_view.status);
    let line =
        |name: &str, text: &str| Line::from(vec![format!("{name}  ").bold(), plain(text).into()]);
    let mut lines: Vec<Line<'_>> = places
        .iter()
        .take(LISTED_NEEDS)
        .map(|place| line(&status.tasks[*place].id, &run_view.activities[*place].action))
        .collect();
    if places.len() > LISTED_NEEDS {
        let more = places.len() - LISTED_NEEDS;
        lines.push(format!("and {more} more; Tab goes through them").into());
    }
    if run_view.has_own_reason() {
        lines.extend(status.reason.iter().map(|reason| line("run", reason)));
    }
    lines
}

/// What a run that has ended has to say, after the commands that take it on.
fn result(run_view: &RunView, width: u16) -> Vec<Line<'static>> {
    let status = &run_view.status;
    let mut text = status.summary.to_string();
    if let Some(next) = sentence(&status.actions).filter(|_| status.state == RunState::Done) {
        text = format!("Next: {next}.\n\n{text}");
    }
    let style = textwrap::Options::new(width.into()).subsequent_indent("    ");
    textwrap::wrap(inert(&text).trim_end(), style)
        .into_iter()
        .map(|row| Line::from(row.into_owned()))
        .collect()
}

fn board(frame: &mut Frame<'_>, area: Rect, screen: &mut Screen) {
    let RunView { status, activities, .. } = &screen.run_view;
    let width = |texts: &mut dyn Iterator<Item = usize>, least: usize| {
        Length(texts.max().unwrap_or(0).clamp(least, usize::from(area.width / 5).max(least)) as u16)
    };
    let rows = status.tasks.iter().zip(activities).map(|(task, activity)| {
        let has_worked = activity.time_ms > 0 || task.cost_usd > 0.0;
        let figure = |text: String| {
            Cell::from(Line::from(if has_worked { text } else { String::new() }).right_aligned())
        };
        let style = if activity.is_at_work { Style::new() } else { Style::new().dim() };
        Row::new([
            Cell::from(task.id.as_str()),
            Cell::from(some_of(&task.after).dim()),
            Cell::from(words(task.state).fg(colour(task.state))),
            figure(duration(activity.time_ms)),
            figure(cost(task.cost_usd, task.has_unknown_cost)),
            Cell::from(Span::styled(plain(&activity.action), style)),
        ])
    });
    let widths = [
        width(&mut status.tasks.iter().map(|task| task.id.len()), 4),
        width(&mut status.tasks.iter().map(|task| some_of(&task.after).len()), 5),
        Length(9),
        Length(6),
        Length(if status.has_unknown_cost { 15 } else { 7 }),
        Fill(1),
    ];
    let heading = Row::new(["TASK", "AFTER", "STATE", "  TIME", "   COST", "DOING"]).dim();
    let table = Table::new(rows, widths)
        .header(heading)
        .row_highlight_style(Style::new().bold())
        .highlight_symbol("▸ ")
        .block(Block::new().padding(Padding::top(1)));
    frame.render_stateful_widget(table, area, &mut screen.table);
}

fn page(frame: &mut Frame<'_>, area: Rect, screen: &mut Screen) {
    let (place, is_plan) = (screen.place(), screen.task().is_held_for(&HoldKind::Plan));
    let (task, Some(page)) = (&screen.run_view.status.tasks[place], &mut screen.page) else {
        return;
    };
    let what = match page.subject {
        Subject::Transcript => "transcript",
        Subject::Work if is_plan => "plan",
        Subject::Work => "diff",
    };
    let title = Line::from(vec![
        format!("{}: {what} ", task.id).bold(),
        format!("({}) ", words(task.state)).fg(colour(task.state)),
    ]);
    let block = Block::new().borders(Borders::TOP).title(title);
    let (rows, more) = page.window(block.inner(area).as_size());
    let more = Line::from(if more > 0 { format!(" ↓ {more} more") } else { String::new() });
    frame.render_widget(Paragraph::new(rows).block(block.title(more.right_aligned())), area);
}

fn footer(frame: &mut Frame<'_>, area: Rect, screen: &Screen) {
    let [message, last] = Layout::vertical([Length(2), Length(1)]).areas(area);
    let task = screen.task();
    if let Some((purpose, input)) = &screen.prompt {
        let scroll = input.visual_scroll(usize::from(last.width.saturating_sub(1)));
        let question = format!("\n{}", purpose.question(task.id()));
        frame.render_widget(Paragraph::new(question).bold(), message);
        frame.render_widget(Paragraph::new(input.value()).scroll((0, scroll as u16)), last);
        return frame
            .set_cursor_position((last.x + (input.visual_cursor() - scroll) as u16, last.y));
    }
    // The row may have cut the reason short.
    let reason = task.reason.as_deref().unwrap_or_default();
    let text = if screen.answer.is_empty() { reason } else { &screen.answer };
    let text = Paragraph::new(inert(text).replace(['\n', '\t'], " "));
    frame.render_widget(text.wrap(Wrap { trim: true }).yellow(), message);
    let status = &screen.run_view.status;
    let actions = status.tasks[screen.place()].actions.iter().chain(&status.actions);
    let mut keys: Vec<(&str, &str)> = actions.filter_map(|action| key_for(action.kind)).collect();
    keys.dedup();
    let (is_plan, is_on_page) = (task.is_held_for(&HoldKind::Plan), screen.page.is_some());
    keys.extend([
        ("↑↓", if is_on_page { "scroll" } else { "pick" }),
        ("⏎", "transcript"),
        ("d", if is_plan { "plan" } else { "diff" }),
        ("q", if is_on_page { "back" } else { "leave" }),
    ]);
    let spans = keys.into_iter().flat_map(|(key, name)| [key.bold(), format!(" {name}  ").dim()]);
    frame.render_widget(Line::from_iter(spans), last);
}

/// The key for an action, and a short word for it. `None` for those that need the command line.
fn key_for(action: ActionKind) -> Option<(&'static str, &'static str)> {
    Some(match action {
        ActionKind::Approve => ("a", "approve"),
        ActionKind::EditPlan => ("e", "edit"),
        ActionKind::SendBack | ActionKind::Refuse => ("x", "reject"),
        ActionKind::Retry => ("r", "retry"),
        ActionKind::Answer | ActionKind::Message => ("m", "message"),
        ActionKind::Cancel | ActionKind::Stop => ("s", "stop"),
        ActionKind::Revise => ("v", "revise"),
        ActionKind::Resume => ("g", "go on"),
        _ => return None,
    })
}
