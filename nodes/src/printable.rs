//! Text that is safe to show in a terminal.

/// Replaces what could move a terminal's cursor or reorder its text. Line breaks and tabs stay.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace("\r\n", "\n").replace(|c: char| (c.is_control() && c != '\n' && c != '\t') || reorders(c), "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_do_not_survive_printing() {
        assert_eq!(printable("a\x1b[2J\r\nb\rc\u{9b}\u{202e}"), "a\u{fffd}[2J\nb\u{fffd}c\u{fffd}\u{fffd}");
    }
}
