//! People's text: its words, and the form in which it is compared.

mod cursor;
mod word;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

pub(crate) use self::cursor::Cursor;
pub(crate) use self::word::{Word, join, words};

/// Lower case without accents, possessives or apostrophes, so that `ZOË’S` is `zoe` and `O'Brien` is `obrien`.
fn fold(word: &str) -> String {
    let plain: String = word.nfkd().filter(|c| !is_combining_mark(*c)).flat_map(char::to_lowercase).collect();
    let plain = plain.replace(['’', '‘', 'ʼ'], "'");
    plain.strip_suffix("'s").unwrap_or(&plain).replace('\'', "")
}

/// The words by which a text is found. Symbols such as `%` and `+` are part of a word; punctuation is not.
pub(crate) fn terms(text: &str) -> Vec<String> {
    let separates = |c: char| c.is_whitespace() || c.is_control() || ".,;:!?\"“”()[]<>/@-–—".contains(c);
    text.split(separates).map(fold).filter(|term| !term.is_empty()).collect()
}

/// Whether every word of `query` is a word of `text`.
pub(crate) fn mentions(text: &str, query: &str) -> bool {
    let present = terms(text);
    terms(query).iter().all(|term| present.contains(term))
}

/// The text with each run of white space or control characters made one space.
pub(crate) fn one_line(text: &str) -> String {
    let pieces = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|piece| !piece.is_empty());
    pieces.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matching_ignores_case_accents_and_possessives_but_not_the_rest_of_a_word() {
        assert!(mentions("Zoë O’Brien's 1:1", "ZOE o'brien"));
        assert!(!mentions("Meeting with Johnson", "John"));
        assert!(!mentions("Learn C#", "C++"));
    }
}
