//! Splitting a sentence into words.

use super::fold;

const QUOTES: [(char, char); 4] = [('"', '"'), ('“', '”'), ('\'', '\''), ('‘', '’')];
const PUNCTUATION: [char; 6] = ['.', ',', ';', ':', '!', '?'];

/// A word, or a whole quotation.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Word {
    /// As typed, without its quotes or the punctuation after it.
    pub(crate) text: String,
    /// The punctuation after it.
    pub(crate) mark: String,
    /// What the grammar compares. A quotation has none, so nothing in it is read as a verb or a time.
    pub(crate) key: String,
    pub(crate) quoted: bool,
}

impl Word {
    pub(crate) fn new(typed: &str) -> Self {
        let text = typed.trim_end_matches(PUNCTUATION);
        let key = fold(text.trim_matches(['(', ')'])).replace("a.m", "am").replace("p.m", "pm");
        Self { text: text.into(), mark: typed[text.len()..].into(), key, quoted: false }
    }

    /// Whether it is one of the `|`-separated words.
    pub(crate) fn is(&self, alternatives: &str) -> bool {
        alternatives.split('|').any(|word| word == self.key)
    }
}

pub(crate) fn words(sentence: &str) -> Vec<Word> {
    let mut words: Vec<Word> = Vec::new();
    let mut rest = sentence.trim();
    while !rest.is_empty() {
        let (quotation, after) = quotation(rest).map_or((None, rest), |(inside, after)| (Some(inside), after));
        let (typed, after) = after.split_once(char::is_whitespace).unwrap_or((after, ""));
        rest = after.trim_start();
        let word = match quotation {
            Some(text) => Word { text: text.into(), mark: typed.into(), key: String::new(), quoted: true },
            None => Word::new(typed),
        };
        match words.last_mut() {
            _ if !word.text.is_empty() => words.push(word),
            Some(last) => last.mark.push_str(&word.mark),
            None => {}
        }
    }
    words
}

/// The quotation that `text` starts with, and what follows it. An apostrophe inside a word closes nothing.
fn quotation(text: &str) -> Option<(&str, &str)> {
    let (inside, close) = QUOTES.into_iter().find_map(|(open, close)| Some((text.strip_prefix(open)?, close)))?;
    let mut splits = inside.match_indices(close).map(|(at, quote)| (&inside[..at], &inside[at + quote.len()..]));
    splits.find(|(_, after)| after.trim_start_matches(PUNCTUATION).chars().next().is_none_or(char::is_whitespace))
}

/// The words as typed, without the punctuation at the end.
pub(crate) fn join(words: &[Word]) -> String {
    let Some((last, others)) = words.split_last() else { return String::new() };
    others.iter().map(|word| format!("{}{} ", word.text, word.mark)).chain([last.text.clone()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotation_is_one_word_and_apostrophes_open_none() {
        let texts = |sentence| words(sentence).into_iter().map(|word| word.text).collect::<Vec<_>>();
        assert_eq!(texts("add 'Bob's plan, v2'. Now"), ["add", "Bob's plan, v2", "Now"]);
        assert_eq!(texts("“a b” James' \"c"), ["a b", "James'", "\"c"]);
        assert_eq!(join(&words("Dr. Who, again ?!")), "Dr. Who, again");
    }
}
