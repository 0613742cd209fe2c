//! Colours code by a few kinds of token, which the style sheet has in light and dark.

use std::sync::LazyLock;

use maud::{Markup, html};
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

/// Longer lines are data, and slow to parse.
const LONGEST_LINE: usize = 400;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_nonewlines);
static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = [
        ("comment", "c"),
        ("string", "s"),
        ("constant", "n"),
        ("keyword", "k"),
        ("storage", "k"),
        ("entity", "f"),
        ("support", "f"),
        ("markup.heading", "k"),
    ];
    classes
        .into_iter()
        .filter_map(|(scope, class)| Some((Scope::new(scope).ok()?, class)))
        .collect()
});

pub struct Highlighter {
    syntax: Option<&'static SyntaxReference>,
    state: Option<(ParseState, ScopeStack)>,
}

impl Highlighter {
    pub fn new(path: &str) -> Self {
        let extension = match path.rsplit(['.', '/']).next().unwrap_or_default() {
            "ts" | "tsx" | "jsx" | "mjs" | "cjs" => "js",
            other => other,
        };
        Self {
            syntax: Some(extension)
                .filter(|name| !name.is_empty())
                .and_then(|name| SYNTAXES.find_syntax_by_extension(name)),
            state: None,
        }
    }

    /// What follows does not go on from the last line.
    pub fn restart(&mut self) {
        self.state = self.syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new()));
    }

    /// A line that is not `in_file` any more leaves no trace on those after it.
    pub fn line(&mut self, text: &str, is_in_file: bool) -> Markup {
        let mut copy = self.state.clone().filter(|_| !is_in_file);
        let state = copy.as_mut().or(self.state.as_mut()).filter(|_| text.len() <= LONGEST_LINE);
        let Some((changes, stack)) = state
            .and_then(|(parser, stack)| Some((parser.parse_line(text, &SYNTAXES).ok()?, stack)))
        else {
            return html! { (text) };
        };
        let tokens = ScopeRegionIterator::new(&changes, text).map(|(token, change)| {
            let _ = stack.apply(change);
            let class = stack
                .as_slice()
                .iter()
                .rev()
                .find_map(|scope| CLASSES.iter().find(|(kind, _)| kind.is_prefix_of(*scope)));
            (token, class.map(|(_, class)| *class).filter(|_| !token.is_empty()))
        });
        html! { @for (token, class) in tokens { @if let Some(class) = class { span class=(class) { (token) } } @else { (token) } } }
    }
}
