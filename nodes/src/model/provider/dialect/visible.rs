//! Local models write their reasoning into the text, between tags at its start.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// Takes that reasoning out, and the white space at both ends, however the text is cut into pieces.
#[derive(Default)]
pub(super) struct Visible {
    place: Place,
    held: String,
    pub(super) text: String,
}

#[derive(Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Reasoning,
    Text,
}

impl Visible {
    /// Gives what can now be shown.
    pub(super) fn add(&mut self, piece: &str) -> String {
        self.held += piece;
        if self.place == Place::Start {
            self.held = self.held.trim_start().into();
            if self.held.starts_with(OPEN) {
                self.place = Place::Reasoning;
            } else if !OPEN.starts_with(&self.held) {
                self.place = Place::Text;
            }
        }
        if self.place == Place::Reasoning {
            let Some((_, rest)) = self.held.split_once(CLOSE) else {
                self.held.drain(..self.held.floor_char_boundary(self.held.len().saturating_sub(CLOSE.len())));
                return String::new();
            };
            let rest = rest.to_owned();
            self.held.clear();
            self.place = Place::Text;
            return self.add(&rest);
        }
        if self.place == Place::Start || piece.trim().is_empty() { String::new() } else { self.release() }
    }

    /// Gives the rest, once there is no more to come.
    pub(super) fn flush(&mut self) -> String {
        if self.place == Place::Start { self.release() } else { String::new() }
    }

    fn release(&mut self) -> String {
        let ready: String = self.held.drain(..self.held.trim_end().len()).collect();
        let ready = if self.text.is_empty() { ready.trim_start() } else { &ready };
        self.text += ready;
        ready.into()
    }
}
