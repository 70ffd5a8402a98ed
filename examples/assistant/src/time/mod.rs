//! Times as people say them: "tomorrow 3pm", "next Friday from 2 to 3:30", "half an hour".

mod day;
mod hour;
mod length;
mod phrase;
mod scan;
#[cfg(test)]
mod tests;
mod when;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

pub(crate) use self::day::may_name_day;
pub(crate) use self::hour::DayPart;
pub(crate) use self::scan::scan;
pub(crate) use self::when::When;

/// The time and the time zone.
#[derive(Clone, Debug)]
pub struct Clock {
    fixed: Option<Timestamp>,
    zone: TimeZone,
}

impl Clock {
    /// A clock in `zone` that stands at `fixed`, or else follows the system's.
    pub fn new(fixed: Option<Timestamp>, zone: TimeZone) -> Self {
        Self { fixed, zone }
    }

    /// The present.
    pub fn now(&self) -> ZonedDateTime {
        self.local(self.fixed.unwrap_or_else(Timestamp::now))
    }

    pub(crate) fn local(&self, time: Timestamp) -> ZonedDateTime {
        time.to_zoned_datetime(self.zone.clone())
    }

    /// A time that is stored as seconds since the Unix epoch.
    pub(crate) fn stored(&self, second: i64) -> Result<ZonedDateTime, jiff::Error> {
        Timestamp::from_second(second).map(|time| self.local(time))
    }
}

/// Never "tomorrow": a question can be answered days after it is asked.
pub(crate) fn day_label(day: Date) -> String {
    day.strftime("%A %-d %B %Y").to_string()
}

pub(crate) fn time_label(time: Time) -> String {
    time.strftime("%-I:%M %p").to_string()
}

pub(crate) fn label(time: &ZonedDateTime) -> String {
    format!("{}, {}", day_label(time.date()), time_label(time.time()))
}

pub(crate) fn span_label(start: &ZonedDateTime, end: &ZonedDateTime) -> String {
    let until = if start.date() == end.date() { time_label(end.time()) } else { label(end) };
    if start.offset() == end.offset() {
        return format!("{} to {until}", label(start));
    }
    // Otherwise the hour that the clocks repeat would read "1:30 AM to 1:30 AM".
    format!("{} {} to {until} {}", label(start), start.strftime("%Z"), end.strftime("%Z"))
}

pub(crate) fn rfc3339(time: &ZonedDateTime) -> String {
    time.timestamp().display_with_offset(time.offset()).to_string()
}
