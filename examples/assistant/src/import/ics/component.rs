//! Splits a file into calendars, and those into components.
//!
//! `icalendar` reads each line. Given a whole file, it would refuse all of it for one bad line.

use icalendar::parser;
use throughline::Result;

use crate::import::Reader;
use crate::import::lines::{Lines, MAX_BYTES, TOO_LARGE};
use crate::text::one_line;

/// The rest are not kept, so neither their size nor their faults matter.
const WANTED: &str = "UID SUMMARY DTSTART DTEND DURATION DTSTAMP LAST-MODIFIED SEQUENCE STATUS RRULE RDATE EXDATE \
EXRULE RECURRENCE-ID DUE COMPLETED CREATED PERCENT-COMPLETE METHOD TZID TZOFFSETFROM TZOFFSETTO \
X-MICROSOFT-CDO-ALLDAYEVENT X-WR-TIMEZONE";

/// These lie directly in a calendar, so the start of one ends any other.
const ITEMS: [&str; 4] = ["VEVENT", "VTODO", "VJOURNAL", "VTIMEZONE"];

/// Real files nest three or four deep.
const MAX_DEPTH: usize = 16;

#[derive(Default)]
pub(super) struct Component {
    pub(super) name: String,
    pub(super) line: usize,
    pub(super) children: Vec<Component>,
    properties: Vec<Property>,
    fault: Option<String>,
}

pub(super) struct Property {
    pub(super) name: String,
    pub(super) value: String,
    pub(super) zone: Option<String>,
    /// Whether an override also applies to the occurrences after it.
    pub(super) ranged: bool,
}

impl Component {
    /// Reads up to the end of the next calendar.
    pub(super) fn next_calendar(lines: &mut Lines, reader: &mut Reader) -> Result<Option<Self>> {
        let mut open: Vec<Self> = Vec::new();
        while let Some(first) = lines.peek() {
            if !open.is_empty() && first.trim_ascii().eq_ignore_ascii_case(b"BEGIN:VCALENDAR") {
                break;
            }
            let (number, line) = (lines.number(), unfolded(lines)?);
            let split = line.iter().position(|byte| b":;".contains(byte)).unwrap_or(line.len());
            // Files that were joined have a byte order mark within.
            let upper =
                |bytes| String::from_utf8_lossy(bytes).trim_matches([' ', '\t', ':', '\u{feff}']).to_uppercase();
            match upper(&line[..split]).as_str() {
                "BEGIN" => {
                    let name = upper(&line[split..]);
                    if ITEMS.contains(&name.as_str()) {
                        close(&mut open, 1);
                    }
                    if open.is_empty() && name != "VCALENDAR" {
                        open.push(Self { name: "VCALENDAR".into(), line: number, ..Self::default() });
                    }
                    close(&mut open, MAX_DEPTH);
                    open.push(Self { name, line: number, ..Self::default() });
                }
                "END" => {
                    let name = upper(&line[split..]);
                    let Some(depth) = open.iter().rposition(|it| it.name == name) else {
                        reader.unreadable(number, &format!("END:{name}"), "it has no BEGIN line");
                        continue;
                    };
                    close(&mut open, depth + 1);
                    match (open.pop(), open.last_mut()) {
                        (done, Some(parent)) => parent.children.extend(done),
                        (calendar, None) => return Ok(calendar),
                    }
                }
                name if WANTED.split(' ').any(|wanted| wanted == name) => {
                    open.last_mut().into_iter().for_each(|component| component.add(name, &line[split..]));
                }
                _ => {}
            }
        }
        close(&mut open, 1);
        let unfinished = open.pop();
        if let Some(calendar) = &unfinished {
            reader.unreadable(calendar.line, "calendar", "it has no END:VCALENDAR, so the file may be cut short");
        }
        Ok(unfinished)
    }

    fn add(&mut self, name: &str, rest: &[u8]) {
        match Property::parse(name, rest) {
            Ok(property) if property.value.is_empty() => {}
            Ok(property) => self.properties.push(property),
            Err(cause) => self.fault = Some(format!("its {name} {cause}")),
        }
    }

    /// Fails if some of the component was lost in reading it.
    pub(super) fn check(&self) -> Result<()> {
        self.fault.as_deref().map_or(Ok(()), |fault| Err(fault.into()))
    }

    pub(super) fn all(&self, name: &'static str) -> impl Iterator<Item = &Property> {
        self.properties.iter().filter(move |property| property.name == name)
    }

    /// Each value of a property that may be repeated and may hold several.
    pub(super) fn list(&self, name: &'static str) -> impl Iterator<Item = (&Property, &str)> {
        let values = self.all(name).flat_map(|property| property.value.split(',').map(move |text| (property, text)));
        values.filter(|(_, text)| !text.is_empty())
    }

    pub(super) fn get(&self, name: &'static str) -> Option<&Property> {
        self.all(name).next()
    }

    /// Empty if the property is missing.
    pub(super) fn text(&self, name: &'static str) -> &str {
        self.get(name).map_or("", |property| &property.value)
    }

    pub(super) fn is(&self, name: &'static str, value: &str) -> bool {
        self.text(name).eq_ignore_ascii_case(value)
    }

    pub(super) fn sequence(&self) -> i64 {
        self.text("SEQUENCE").parse().unwrap_or_default()
    }
}

impl Property {
    fn parse(name: &str, rest: &[u8]) -> Result<Self, &'static str> {
        let line = [name, str::from_utf8(rest).map_err(|_| "is not UTF-8: save the file as UTF-8")?].concat();
        // The parser gives an empty value for a line whose parameters it cannot follow.
        let is_whole = |it: &parser::Property| !it.val.as_str().is_empty() || line.ends_with(':');
        let parsed = parser::Property::try_from(line.as_str()).ok().filter(is_whole);
        let parsed = parsed.ok_or("is not of the form NAME:VALUE or NAME;KEY=VALUE:VALUE")?;
        let parameter = |key| {
            let found = parsed.params.iter().find(|it| it.key.as_str().eq_ignore_ascii_case(key));
            found.and_then(|it| Some(one_line(it.val.clone()?.unescape_text().as_str())))
        };
        let is_quoted = parameter("ENCODING").is_some_and(|it| it.eq_ignore_ascii_case("QUOTED-PRINTABLE"));
        if is_quoted && parsed.val.as_str().contains('=') {
            return Err("is quoted-printable, as in vCalendar 1.0: export the calendar as iCalendar");
        }
        let (zone, ranged) = (parameter("TZID"), parameter("RANGE").is_some());
        Ok(Self { name: name.into(), value: one_line(parsed.val.as_str()), zone, ranged })
    }
}

/// Closes the components deeper than `depth`, whose END lines never came.
fn close(open: &mut Vec<Component>, depth: usize) {
    while open.len() > depth
        && let (Some(mut inner), Some(parent)) = (open.pop(), open.last_mut())
    {
        // What was meant for the parent may have gone to the inner one.
        inner.fault.get_or_insert(format!("END:{} is missing", inner.name));
        parent.fault.clone_from(&inner.fault);
        inner.children.clear();
        parent.children.push(inner);
    }
}

/// The line in view, joined to those that continue it.
fn unfolded(lines: &mut Lines) -> Result<Vec<u8>> {
    let mut whole = Vec::new();
    while let Some(line) = lines.peek() {
        let end = line.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
        match &line[..end] {
            [b' ' | b'\t', rest @ ..] => whole.extend(rest),
            line if whole.is_empty() || line.is_empty() => whole.extend(line),
            _ => break,
        }
        if whole.len() > MAX_BYTES {
            return Err(format!("reading stopped at line {}: {TOO_LARGE}", lines.number()).into());
        }
        lines.advance()?;
    }
    Ok(whole)
}
