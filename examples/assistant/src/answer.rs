//! Telling a yes or a no from any other message.

use crate::text::{Cursor, words};

const YES: &str = "yes|y|yeah|yep|yup|sure|ok|okay|confirm|confirmed|approve|go ahead|do it";
const NO: &str = "no|n|nope|nah|dont|do not|dont do it|keep it|reject";
const COURTESY: &str = "please|thanks|thank you";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Answer {
    Yes,
    No,
}

impl Answer {
    /// The whole message must be the answer: "yes, but the other one" and "yes?" approve nothing.
    pub(crate) fn in_message(message: &str) -> Option<Self> {
        let words = words(message);
        let says = |phrases| {
            let (mut cursor, mut said) = (Cursor(&words), false);
            while !cursor.is_empty() {
                if cursor.eat(phrases) {
                    said = true;
                } else if !cursor.eat(COURTESY) {
                    return false;
                }
            }
            said
        };
        if says(YES) && !message.contains('?') { Some(Self::Yes) } else { says(NO).then_some(Self::No) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_answer_counts() {
        let read = |messages: [&str; 4]| messages.map(Answer::in_message);
        assert_eq!(read(["yes", " YES! ", "Yes, please.", "ok go ahead"]), [Some(Answer::Yes); 4]);
        assert_eq!(read(["no", "No thanks", "no, don’t", "N"]), [Some(Answer::No); 4]);
        assert_eq!(read(["yes but the other one", "yesterday", "yes no", "yes?"]), [None; 4]);
    }
}
