//! Telling a yes or a no from any other message.

use crate::text::{Cursor, words};

const YES: &str = "yes|y|yeah|yep|yup|sure|ok|okay|confirm|confirmed|approve|go ahead|do it|go for it";
const NO: &str = "no|n|nope|nah|dont|do not|dont do it|keep it|keep them|leave it|leave them|reject|dont delete|\
    dont delete it|dont delete them|do not delete|do not delete it|do not delete them";
const COURTESY: &str = "please|thanks|thank you";
/// It may follow a yes. Alone it is no answer: "cancel it" could be about the meeting or about the question.
const ECHO: &str = "delete|delete it|delete them|delete that|remove it|remove them|cancel it|cancel them|im sure";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Answer {
    Yes,
    No,
}

impl Answer {
    /// The whole message must be the answer: "yes, but the other one" and "yes?" approve nothing.
    pub(crate) fn in_message(message: &str) -> Option<Self> {
        let words = words(message);
        let says = |phrases, echo: Option<&str>| {
            let (mut cursor, mut said) = (Cursor(&words), false);
            while !cursor.is_empty() {
                if cursor.eat(phrases) {
                    said = true;
                } else if !(cursor.eat(COURTESY) || said && echo.is_some_and(|echo| cursor.eat(echo))) {
                    return false;
                }
            }
            said
        };
        if says(YES, Some(ECHO)) && !message.contains('?') {
            Some(Self::Yes)
        } else {
            says(NO, None).then_some(Self::No)
        }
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
        assert_eq!(
            read(["yes, delete it", "yep, cancel it please", "Yes, I'm sure", "go for it"]),
            [Some(Answer::Yes); 4]
        );
        assert_eq!(read(["no, don't delete it", "leave it", "do not delete", "no, keep them"]), [Some(Answer::No); 4]);
        assert_eq!(read(["cancel it", "no, delete it", "yes, delete the other", "ok don't"]), [None; 4]);
    }
}
