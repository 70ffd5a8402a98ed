//! Telling a plain answer from any other message.

const YES: &str = "yes|y|yeah|yep|yup|sure|ok|okay|confirm|confirmed|approve|go ahead|do it|go for it";
const NO: &str = "no|n|nope|nah|dont|do not|dont do it|keep it|keep them|leave it|leave them|reject|dont delete|\
    dont delete it|dont delete them|do not delete|do not delete it|do not delete them";
const COURTESY: &str = "please|thanks|thank you";
/// It may follow a yes. Alone it is no answer: "cancel it" could be about a meeting or about the question.
const ECHO: &str = "delete|delete it|delete them|delete that|remove it|remove them|cancel it|cancel them|im sure";

/// A plain yes or no, in English.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum YesOrNo {
    /// Such as "yes", "OK" or "go ahead, please".
    Yes,
    /// Such as "no" or "don't".
    No,
}

impl YesOrNo {
    /// The whole message must be the answer: "yes, but the other one" and "yes?" approve nothing.
    pub fn in_message(message: &str) -> Option<Self> {
        if says(message, YES, ECHO) && !message.contains('?') {
            Some(Self::Yes)
        } else {
            says(message, NO, "").then_some(Self::No)
        }
    }
}

/// What came of a step in doubt. It is no yes or no, which could be a repeat of the answer that started the step.
#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Done,
    Retry,
    Skip,
}

impl Verdict {
    pub(super) fn in_message(message: &str) -> Option<Self> {
        let all = [("done|it happened", Self::Done), ("retry|try again", Self::Retry), ("skip|skip it", Self::Skip)];
        let found = all.into_iter().find(|(phrases, _)| says(message, phrases, "") && !message.contains('?'));
        found.map(|(_, verdict)| verdict)
    }
}

/// Whether the message has one of `phrases`, and otherwise only courtesies and, after it, `echoes`.
fn says(message: &str, phrases: &str, echoes: &str) -> bool {
    let plain = message.to_lowercase().replace(['\'', '’'], "");
    let words: Vec<_> =
        plain.split(|c: char| c.is_whitespace() || ".,;:!?".contains(c)).filter(|it| !it.is_empty()).collect();
    let (mut rest, mut said) = (words.as_slice(), false);
    while !rest.is_empty() {
        let longest = |phrases: &str| {
            let phrases = phrases.split('|').map(|phrase| phrase.split(' ').collect::<Vec<_>>());
            phrases.filter(|phrase| rest.starts_with(phrase)).map(|phrase| phrase.len()).max()
        };
        let filler = longest(COURTESY).or_else(|| longest(echoes).filter(|_| said));
        let Some(length) = longest(phrases).inspect(|_| said = true).or(filler) else { return false };
        rest = &rest[length..];
    }
    said
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_answer_counts() {
        let read = |messages: [&str; 4]| messages.map(YesOrNo::in_message);
        assert_eq!(read(["yes", " YES! ", "Yes, please.", "ok go ahead"]), [Some(YesOrNo::Yes); 4]);
        assert_eq!(read(["no", "No thanks", "no, don’t", "N"]), [Some(YesOrNo::No); 4]);
        assert_eq!(read(["yes but the other one", "yesterday", "yes no", "yes?"]), [None; 4]);
        assert_eq!(
            read(["yes, delete it", "yep, cancel it please", "Yes, I'm sure", "go for it"]),
            [Some(YesOrNo::Yes); 4]
        );
        assert_eq!(read(["no, don't delete it", "leave it", "do not delete", "no, keep them"]), [Some(YesOrNo::No); 4]);
        assert_eq!(read(["cancel it", "no, delete it", "yes, delete the other", "ok don't"]), [None; 4]);
    }
}
