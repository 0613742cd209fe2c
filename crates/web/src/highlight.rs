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

/// The default colours nothing.
#[derive(Default)]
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
        Self { syntax: SYNTAXES.find_syntax_by_extension(extension), state: None }
    }

    /// Forgets the lines so far, as after a gap in a diff.
    pub fn restart(&mut self) {
        self.state = self.syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new()));
    }

    /// A removed line, which is not in the file, does not affect the colours of later ones.
    pub fn line(&mut self, text: &str, is_in_file: bool) -> Markup {
        let state = if is_in_file { &mut self.state } else { &mut self.state.clone() };
        let (parser, stack) = match state {
            Some(state) if text.len() <= LONGEST_LINE => state,
            _ => return html! { (text) },
        };
        let Ok(changes) = parser.parse_line(text, &SYNTAXES) else { return html! { (text) } };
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
