//! Fictional sample data, dated from today.

use jiff::{Span, ZonedDateTime};
use throughline::Result;

use crate::sql::Sql;
use crate::tools::events::Draft;
use crate::tools::{Desk, mail, tasks};

/// Title, days from today, hour, minutes.
const EVENTS: [(&str, i64, i8, i64); 5] = [
    ("Design review", 0, 16, 45),
    ("Team standup", 1, 9, 15),
    ("Meeting with John", 1, 10, 60),
    ("Lunch with Priya", 1, 12, 60),
    ("Dentist appointment", 3, 8, 30),
];

/// Title, days since it was made, days until it is due.
const TASKS: [(&str, i64, Option<i64>); 3] =
    [("Renew passport", 9, None), ("Send the quarterly report", 4, Some(2)), ("Water the plants", 1, None)];

/// Sender, subject and body, hours since it arrived, unread.
const MAIL: [([&str; 3], i64, bool); 3] = [
    (["Priya Example <priya@example.com>", "Lunch spot", "Shall we try the noodle bar by the station?"], 2, true),
    (["Example Hosting <billing@example.com>", "Your invoice", "Invoice 1042 for $12.00 is due in 14 days."], 20, true),
    (["Omar Example <omar@example.com>", "Budget draft", "The first draft of the budget is ready to read."], 50, false),
];

/// Replaces any earlier sample, leaves the person's own rows alone, and says what it loaded.
pub(crate) async fn load(desk: &Desk) -> Result<String> {
    let now = desk.clock.now();
    let shifted = |span: Span| now.checked_add(span);
    let second = |time: ZonedDateTime| time.timestamp().as_second();

    let mut statements = Vec::from(
        ["assistant_events", "assistant_tasks", "assistant_mail"]
            .map(|table| Sql::new("DELETE FROM", []).then(table, []).then("WHERE sample = 1", [])),
    );
    for (title, days, hour, minutes) in EVENTS {
        let day = now.date().checked_add(Span::new().days(days))?;
        let start = day.at(hour, 0, 0, 0).to_zoned_datetime(now.time_zone().clone())?;
        statements.push(Draft::new(title, start, minutes)?.insert(1));
    }
    for (title, age, due_in) in TASKS {
        let due = due_in.map(|days| now.date().checked_add(Span::new().days(days))).transpose()?;
        statements.push(tasks::insert(
            title,
            second(shifted(Span::new().days(-age))?),
            due.map(|it| it.to_string()),
            1,
        ));
    }
    for (text, age, unread) in MAIL {
        statements.push(mail::insert(text, second(shifted(Span::new().hours(-age))?), unread, 1));
    }
    desk.db.transact(statements).await?;
    Ok(format!("Loaded a sample of {} events, {} tasks and {} emails.", EVENTS.len(), TASKS.len(), MAIL.len()))
}
