//! Reading phrases off the front of a list of words.

use super::Word;

/// The words that have yet to be read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor<'a>(pub(crate) &'a [Word]);

impl<'a> Cursor<'a> {
    /// Takes the longest of the `|`-separated phrases that comes next.
    pub(crate) fn eat(&mut self, phrases: &str) -> bool {
        let length = longest(phrases, |length| self.0.get(..length));
        self.0 = &self.0[length..];
        length > 0
    }

    /// Takes the longest of the phrases that comes last.
    pub(crate) fn eat_last(&mut self, phrases: &str) -> bool {
        let length = longest(phrases, |length| self.0.get(self.0.len().checked_sub(length)?..));
        self.0 = &self.0[..self.0.len() - length];
        length > 0
    }

    /// As [`eat`](Self::eat), for a phrase that must be there.
    pub(crate) fn expect(&mut self, phrases: &str) -> Option<()> {
        self.eat(phrases).then_some(())
    }

    pub(crate) fn sees(mut self, phrases: &str) -> bool {
        self.eat(phrases)
    }

    /// Takes a phrase from the first row that has one here, and gives that row's meaning.
    pub(crate) fn choose<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(phrases, _)| self.eat(phrases)).map(|(_, meaning)| *meaning)
    }

    /// Takes one word, if `read` can make something of it.
    pub(crate) fn word<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let (first, rest) = self.0.split_first()?;
        read(&first.key).inspect(|_| self.0 = rest)
    }

    /// Runs `read`, and puts back what it took if it fails.
    pub(crate) fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0.is_empty()
    }
}

fn longest<'a>(phrases: &str, candidate: impl Fn(usize) -> Option<&'a [Word]>) -> usize {
    let matched = phrases.split('|').filter_map(|phrase| {
        let words = candidate(phrase.split(' ').count())?;
        words.iter().map(|word| word.key.as_str()).eq(phrase.split(' ')).then_some(words.len())
    });
    matched.max().unwrap_or(0)
}
