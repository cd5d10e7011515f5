//! Messages' Markdown, with whatever could run or load something turned into plain text.

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use crate::sources::markdown::fenced;
use crate::terminal;

const EXTENSIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);
/// Escaping a block of HTML can lay bare the Markdown inside it, which takes another pass.
const PASSES: usize = 3;

fn is_safe_link(link_type: LinkType, address: &str) -> bool {
    let has = |scheme: &str| {
        address.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    };
    link_type == LinkType::Email || ["https://", "http://", "mailto:"].into_iter().any(has)
}

/// Raw HTML is shown as it was typed, and an image becomes a link to it.
pub(super) fn push_html(html: &mut String, body: &str) {
    // For each open link, whether it is written as one.
    let mut links = Vec::new();
    let events = Parser::new_ext(body, EXTENSIONS).filter_map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        Event::Start(Tag::HtmlBlock) => Some(Event::Html("<p class=\"typed\">".into())),
        Event::End(TagEnd::HtmlBlock) => Some(Event::Html("</p>\n".into())),
        Event::SoftBreak => Some(Event::HardBreak),
        Event::Start(
            Tag::Link { link_type, dest_url, title, id }
            | Tag::Image { link_type, dest_url, title, id },
        ) => {
            let is_link = is_safe_link(link_type, &dest_url);
            links.push(is_link);
            is_link.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            links.pop()?.then_some(Event::End(TagEnd::Link))
        }
        other => Some(other),
    });
    pulldown_cmark::html::push_html(html, events);
}

/// `body` as Markdown that is safe in any viewer and cannot change how the text after it is read.
pub(super) fn defused(body: &str) -> String {
    let original = terminal::safe(body);
    let mut body = original.clone();
    for _ in 0..PASSES {
        let Some(mut places) = live_places(&body) else { break };
        if places.is_empty() {
            return body;
        }
        places.sort_unstable();
        places.dedup();
        let starts = [0].into_iter().chain(places.iter().copied());
        let ends = places.iter().copied().chain([body.len()]);
        body =
            starts.zip(ends).map(|(start, end)| &body[start..end]).collect::<Vec<_>>().join("\\");
    }
    fenced("", &original)
}

/// The characters that need a backslash. `None` if the text reaches beyond itself, by an open fence or a definition.
fn live_places(body: &str) -> Option<Vec<usize>> {
    let followed = format!("{body}\n\n# next");
    let events = Parser::new_ext(&followed, EXTENSIONS).into_offset_iter();
    if events.reference_definitions().iter().next().is_some() {
        return None;
    }
    let (mut places, mut is_closed) = (Vec::new(), false);
    for (event, range) in events {
        is_closed = matches!(event, Event::End(TagEnd::Heading(_)));
        match event {
            Event::Html(_) | Event::InlineHtml(_) => {
                places.extend(
                    followed[range.clone()].match_indices('<').map(|(at, _)| range.start + at),
                );
            }
            Event::Start(Tag::Image { .. }) => places.push(range.start),
            Event::Start(Tag::Link { link_type, dest_url, .. })
                if !is_safe_link(link_type, &dest_url) =>
            {
                places.push(range.start);
            }
            _ => {}
        }
    }
    (is_closed || !places.is_empty()).then_some(places)
}
