//! The graph of tasks. An edge that skips a column goes around the tasks there.

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir};
use maud::{Markup, html};
use rota_core::text::{cost, headline, words};

use crate::page::Page;

/// More than this is no longer a picture.
const DRAWN_TASKS: usize = 120;
const DRAWN_EDGES: usize = 400;
const WIDTH: f64 = 176.0;
const HEIGHT: f64 = 54.0;
const MARGIN: f64 = 2.0;

impl Page<'_> {
    pub(crate) fn graph(&self) -> Markup {
        let tasks = &self.run_view.status.tasks;
        let edges: Vec<(&str, &str)> = tasks
            .iter()
            .flat_map(|task| task.after.iter().map(|before| (before.as_str(), task.id.as_str())))
            .collect();
        if tasks.len() > DRAWN_TASKS || edges.len() > DRAWN_EDGES {
            return html! { p.quiet { (tasks.len()) " tasks with " (edges.len()) " dependencies are too many to draw. The list of tasks has them all." } };
        }
        let mut graph =
            Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
        for task in tasks {
            graph.set_node(
                task.id.to_string(),
                Some(NodeLabel { width: WIDTH, height: HEIGHT, ..NodeLabel::default() }),
            );
        }
        for (before, after) in &edges {
            graph.set_edge(*before, *after, Some(EdgeLabel::default()), None);
        }
        let options = LayoutOptions {
            rankdir: RankDir::LR,
            nodesep: 14.0,
            edgesep: 12.0,
            ranksep: 64.0,
            marginx: MARGIN,
            marginy: MARGIN,
            ..LayoutOptions::default()
        };
        dagre::layout(&mut graph, Some(options));

        let centre = |id: &str| {
            graph.node(id).map_or((0.0, 0.0), |node| (node.x.unwrap_or(0.0), node.y.unwrap_or(0.0)))
        };
        let lines: Vec<Vec<(f64, f64)>> = (edges.iter())
            .map(|(before, after)| {
                let points = graph.edge(before, after, None).map_or(&[][..], |edge| &edge.points);
                // The layout has a point in each gap and in each column. The edge crosses a column level.
                let columns = points
                    .iter()
                    .take(points.len().saturating_sub(1))
                    .skip(2)
                    .step_by(2)
                    .map(|point| (point.x, point.y));
                [centre(before)].into_iter().chain(columns).chain([centre(after)]).collect()
            })
            .collect();
        let all =
            || tasks.iter().map(|task| centre(&task.id)).chain(lines.iter().flatten().copied());
        let top = all().map(|(_, y)| y).fold(f64::MAX, f64::min) - HEIGHT / 2.0 - MARGIN;
        let width = all().map(|(x, _)| x).fold(0.0, f64::max) + WIDTH / 2.0 + MARGIN;
        let height = all().map(|(_, y)| y).fold(0.0, f64::max) + HEIGHT / 2.0 + MARGIN - top;
        html! {
            div.scroll { svg width=(width) height=(height) viewBox={ "0 " (top) " " (width) " " (height) } {
                @for ((before, after), line) in edges.iter().zip(&lines) { path.edge d=(path(line)) { title { (after) " comes after " (before) } } }
                @for task in tasks {
                    @let (x, y) = centre(&task.id);
                    a href=(self.link(&task.id)) { g class={ "node " (task.state) } transform={ "translate(" (x - WIDTH / 2.0) " " (y - HEIGHT / 2.0) ")" } {
                        title { (task.id) ", " (task.role) }
                        rect width=(WIDTH) height=(HEIGHT) rx="8" {}
                        text.name x="12" y="22" { (headline(&task.id, 19)) }
                        text.state x="12" y="41" { (words(task.state)) }
                        text.cost x=(WIDTH - 12.0) y="41" { (cost(task.cost_usd, task.has_unknown_cost)) }
                    } }
                }
            } }
        }
    }
}

/// An arrow through the centres of these columns, which bends only between them.
fn path(centres: &[(f64, f64)]) -> String {
    let mut path = format!("M{} {}", centres[0].0 + WIDTH / 2.0, centres[0].1);
    for pair in centres.windows(2) {
        let ((x1, y1), (x2, y2)) = (pair[0], pair[1]);
        let middle = (x1 + x2) / 2.0;
        path +=
            &format!("H{}C{middle} {y1} {middle} {y2} {} {y2}", x1 + WIDTH / 2.0, x2 - WIDTH / 2.0);
    }
    path + "m-6 -4l6 4l-6 4"
}
