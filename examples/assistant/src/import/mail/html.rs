//! The text of an email that has only HTML.
//!
//! `mail_parser`'s own conversion runs the words of neighbouring cells and `div`s together, so no search finds them.

use html5gum::{DefaultEmitter, Token, Tokenizer};

use crate::text::one_line;

const HIDDEN: [&str; 3] = ["script", "style", "title"];
const CELLS: [&str; 2] = ["td", "th"];
const BLOCKS: &str = "address article blockquote br dd div dt footer h1 h2 h3 h4 h5 h6 header hr li p pre section tr";

pub(super) fn to_text(html: &str) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let (mut text, mut hidden) = (String::new(), false);
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        let (name, opens) = match token {
            Token::StartTag(tag) => (tag.name, true),
            Token::EndTag(tag) => (tag.name, false),
            Token::String(words) if !hidden => {
                text.push_str(&String::from_utf8_lossy(&words).replace('\n', " "));
                continue;
            }
            _ => continue,
        };
        let name = String::from_utf8_lossy(&name);
        hidden = opens && HIDDEN.contains(&&*name);
        if CELLS.contains(&&*name) {
            text.push(' ');
        } else if BLOCKS.split(' ').any(|block| block == name) {
            text.push('\n');
        }
    }
    text.lines().map(one_line).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}
