//! The text of one part of an email.

use mail_parser::{Charset, MessagePart, PartKind, html_to_text};

/// `mail_parser` reads these as Windows-1252. They say no more than a missing label does, which it reads as UTF-8.
const ASCII: [&str; 3] = ["us-ascii", "ascii", "ansi_x3.4-1968"];

/// `None` if the part is not text.
pub(super) fn of(part: MessagePart) -> Option<String> {
    let has = |name, value: &str| {
        part.content_type().and_then(|it| it.attribute(name)).is_some_and(|it| it.eq_ignore_ascii_case(value))
    };
    let text = if part.is_text() && ASCII.iter().any(|label| has("charset", label)) {
        Charset::Utf8.decode_owned(part.decoded().into_owned())
    } else {
        part.text()?.into_owned()
    };
    Some(match part.kind() {
        PartKind::Html => html_to_text(&text),
        _ if has("format", "flowed") => unwrapped(&text, if has("delsp", "yes") { "" } else { " " }),
        _ => text,
    })
}

/// RFC 3676: a line that ends in a space goes on in the next, if that is quoted as deeply. `joint` replaces the space.
fn unwrapped(text: &str, joint: &str) -> String {
    let (mut whole, mut open_depth) = (String::new(), None);
    for line in text.lines() {
        let unquoted = line.trim_start_matches('>');
        let depth = line.len() - unquoted.len();
        let content = unquoted.strip_prefix(' ').unwrap_or(unquoted);
        let is_signature = content == "-- ";
        if open_depth != Some(depth) || is_signature {
            whole.extend(["\n", &line[..depth], if depth > 0 && !content.is_empty() { " " } else { "" }]);
        }
        let flowed = content.strip_suffix(' ').filter(|_| !is_signature);
        whole.extend(flowed.map_or([content, ""], |start| [start, joint]));
        open_depth = flowed.map(|_| depth);
    }
    whole
}
