//! When an email was sent.
//!
//! `mail_parser` and `jiff` both take a zone that they do not know for UTC, and the first takes "PM" for a zone.

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::fmt::rfc2822::DateTimeParser;
use mail_parser::Message;

/// RFC 5322's names, and common ones that have a single meaning.
const ZONES: [(&str, &str); 15] = [
    ("PST", "-0800"),
    ("PDT MST", "-0700"),
    ("MDT CST", "-0600"),
    ("CDT EST", "-0500"),
    ("EDT", "-0400"),
    ("UT UTC GMT Z WET", "+0000"),
    ("WEST CET MET", "+0100"),
    ("CEST MEST EET", "+0200"),
    ("EEST", "+0300"),
    ("HKT SGT", "+0800"),
    ("JST KST", "+0900"),
    ("AEST", "+1000"),
    ("AEDT", "+1100"),
    ("NZST", "+1200"),
    ("NZDT", "+1300"),
];

const CLOCKS: [&str; 4] = ["%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p"];

#[derive(Clone, Copy)]
pub(super) struct Dated {
    pub(super) instant: Timestamp,
    /// If not, the time was taken for UTC.
    pub(super) has_zone: bool,
}

impl Dated {
    /// The first time with a known zone, of the sender's and then the servers'. Failing that, the first.
    pub(super) fn of(message: &Message) -> Option<Self> {
        let headers = ["Date", "Received"].into_iter().flat_map(|name| message.headers().all(name));
        let mut dates =
            headers.filter_map(|it| Self::parse(String::from_utf8_lossy(it.raw_value()).rsplit(';').next()?));
        let first = dates.next()?;
        if first.has_zone { Some(first) } else { dates.find(|it| it.has_zone).or(Some(first)) }
    }

    /// Reads "5 Mar 2027 14:00", "March 5, 2027 2:00 PM" or "Mar 5 14:00:00 2027", after any other words.
    pub(super) fn parse(text: &str) -> Option<Self> {
        if let Ok(instant) = text.trim().parse() {
            return Some(Self { instant, has_zone: true });
        }
        let uncommented = text.split(['(', ')']).step_by(2).collect::<Vec<_>>().join(" ");
        let text = uncommented.replace(',', " ").to_uppercase();
        let words: Vec<_> = text.split_whitespace().collect();
        let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
        let at = words.iter().position(|word| word.split_once(':').is_some_and(|(hour, _)| is_number(hour)))?;
        let after = &words[at + 1..];
        let (day, month, year) = match words[..at] {
            [.., day, month, year] if is_number(day) && is_number(year) => (day, month, year),
            [.., month, day, year] if is_number(day) => (day, month, year),
            [.., month, day] => (day, month, *after.iter().find(|word| is_number(word))?),
            _ => return None,
        };
        let clock = [words[at], after.iter().find(|word| ["AM", "PM"].contains(word)).unwrap_or(&"")].concat();
        let time = CLOCKS.iter().find_map(|format| Time::strptime(format, &clock).ok())?;
        let in_zone = |zone: &str, has_zone| {
            let instant = DateTimeParser::new().parse_timestamp(format!("{day} {month:.3} {year} {time} {zone}"));
            Some(Self { instant: instant.ok()?, has_zone })
        };
        offset(after).and_then(|offset| in_zone(&offset, true)).or_else(|| in_zone("-0000", false))
    }
}

/// A number outranks a name, as in "GMT+01:00" or "CST +0800".
fn offset(words: &[&str]) -> Option<String> {
    let named = || ZONES.iter().find(|(names, _)| names.split(' ').any(|name| words.contains(&name)));
    let number = words.iter().find_map(|word| Some(&word[word.find(['+', '-'])?..]));
    Some(number.or_else(|| Some(named()?.1))?.replace(':', ""))
}
