//! Markdown and terminal output as markup. Whatever they hold stays text, and loads nothing.

use std::sync::LazyLock;

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;
use rota_core::text::inert;

pub fn markdown(text: &str) -> Markup {
    let text = inert(text);
    // For each link that is open, where it leads if it is not kept as one.
    let mut links = Vec::new();
    let safe = Parser::new_ext(&text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
        .filter_map(|event| match event {
            Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
            Event::Start(Tag::HtmlBlock) => {
                Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)))
            }
            Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::CodeBlock)),
            Event::SoftBreak => Some(Event::HardBreak),
            Event::Start(Tag::Image { dest_url, .. }) => {
                Some(Event::Text(format!("[image at {dest_url}] ").into()))
            }
            Event::End(TagEnd::Image) => None,
            Event::Start(Tag::Link { ref dest_url, .. }) => {
                let is_web =
                    ["https://", "http://"].iter().any(|start| dest_url.starts_with(start));
                links.push((!is_web).then(|| format!(" ({dest_url})")));
                is_web.then_some(event)
            }
            Event::End(TagEnd::Link) => {
                Some(links.pop()?.map_or(event, |target| Event::Text(target.into())))
            }
            other => Some(other),
        });
    let mut markup = String::new();
    pulldown_cmark::html::push_html(&mut markup, safe);
    html! { div.prose { (PreEscaped(markup)) } }
}

/// A command's output, in its colours.
pub fn terminal(output: &str) -> Markup {
    // These are all escape sequences and control characters but those that set a colour.
    static OTHERS: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(\x1b\[[0-9;]*m)|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[ -/]*.?|[\x00-\x08\x0b-\x1f\x7f]";
        Regex::new(pattern).expect("the pattern is valid")
    });
    // A progress bar draws its line again and again, and only the last one is seen.
    let lines = output
        .split('\n')
        .map(|line| line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default());
    let output = lines.collect::<Vec<_>>().join("\n");
    let text = OTHERS.replace_all(&output, "$1");
    let markup = ansi_to_html::Converter::new()
        .four_bit_var_prefix(Some("ansi-".to_owned()))
        .skip_optimize(true)
        .convert(&text);
    html! { pre { @match markup { Ok(markup) => (PreEscaped(markup)), Err(_) => (inert(&text)) } } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_runs_nothing_and_loads_nothing() {
        let text = "**bold** <b>x</b> [a](javascript:alert(1)) [b](act) ![c](http://example.com/c.png) [d](https://example.com)\n\n<script>\n1</script>";
        let markup = markdown(text).into_string();
        for part in [
            "<strong>bold",
            "b (act)",
            "&lt;b&gt;",
            "&lt;script&gt;",
            "<a href=\"https://example.com\">d</a>",
        ] {
            assert!(markup.contains(part), "{markup}");
        }
        assert!(markup.matches("<a ").count() == 1 && !markup.contains("<img"), "{markup}");
    }

    #[test]
    fn output_keeps_its_colours_and_nothing_else() {
        let markup = terminal(
            "10%\r\x1b[2K\x1b[31m<red>\x1b[0m \x1b]8;;http://example.com\x07link\x1b]8;;\x07\x1b(B\r",
        )
        .into_string();
        assert!(
            markup.contains("--ansi-red")
                && !markup.contains("10%")
                && markup.ends_with("&lt;red&gt;</span> link</pre>"),
            "{markup}"
        );
    }
}
