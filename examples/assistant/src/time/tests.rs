use super::*;
use crate::text::{join, words};

/// Wednesday, four days before New York's clocks go forward.
fn now() -> ZonedDateTime {
    "2027-03-10T09:30[America/New_York]".parse().unwrap()
}

fn booking(text: &str) -> Result<String, String> {
    let when = When::parse(text, &now())?;
    let start = when.start(&now(), None)?;
    let length = when.length(&start)?.map(|minutes| format!(" {minutes}m")).unwrap_or_default();
    Ok(format!("{}{length}", start.strftime("%m-%d %H:%M")))
}

#[test]
fn spoken_times_become_a_start_and_a_length() {
    for (text, expected) in [
        ("tomorrow 3pm", "03-11 15:00"),
        ("Tomorrow at 12pm for 1 hour", "03-11 12:00 60m"),
        ("tomorrow at 12 AM", "03-11 00:00"),
        ("3:30 p.m. tomorrow for half an hour", "03-11 15:30 30m"),
        ("noon on Friday for an hour and a half", "03-12 12:00 90m"),
        ("fri 330pm for 1h15m", "03-12 15:30 75m"),
        ("next Wednesday at 9 for 1.5 hours", "03-17 09:00 90m"),
        ("Wednesday at 9am", "03-17 09:00"),
        ("Wednesday at 10am", "03-10 10:00"),
        ("Tuesday next week at half past two", "03-16 14:30"),
        ("at quarter to twelve", "03-10 11:45"),
        ("8am", "03-11 08:00"),
        ("tonight at 8", "03-10 20:00"),
        ("tonight at midnight", "03-11 00:00"),
        ("tomorrow at 6 in the morning for forty-five minutes", "03-11 06:00 45m"),
        ("the day after tomorrow 2-3:30pm", "03-12 14:00 90m"),
        ("March 20th from 11 to 1pm", "03-20 11:00 120m"),
        ("Friday, 2 April 2027 between 9 and 10", "04-02 09:00 60m"),
        ("on the 5th at 15:00 until 16:15", "04-05 15:00 75m"),
        ("on 3/15 at 10pm to 1am", "03-15 22:00 180m"),
        ("in 2 hours for two and a half hours", "03-10 11:30 150m"),
        ("in 3 days at three thirty pm", "03-13 15:30"),
        ("2027-03-11 03:30", "03-11 03:30"),
        ("2027-03-11T15:00:00", "03-11 15:00"),
        ("2027-03-11T15:00:00Z", "03-11 10:00"),
        ("2027-03-11 15:00:00+00:00", "03-11 10:00"),
        ("2027-03-11T00:00:00 to 2027-03-11T23:59:59", "03-11 00:00 1440m"),
        ("2027-03-11T15:00:00Z/2027-03-11T16:00:00Z", "03-11 10:00 60m"),
        ("tomorrow at ten past two for 1h30", "03-11 14:10 90m"),
        ("tomorrow at 2 30 pm for 1/2 hour", "03-11 14:30 30m"),
        ("tomorrow 2p for 1 1/2 hours", "03-11 14:00 90m"),
        ("at 9 for 1 hour 15 March", "03-15 09:00 60m"),
        ("in two months at 2pm", "05-10 14:00"),
    ] {
        assert_eq!(booking(text).as_deref(), Ok(expected), "{text}");
        let phrase = When::parse(text, &now()).unwrap().phrase().unwrap();
        assert!(text.starts_with("Wednesday") || booking(&phrase).as_deref() == Ok(expected), "{text} as {phrase}");
    }
}

#[test]
fn impossible_times_are_explained() {
    for (text, expected) in [
        ("February 30 at 3pm", "is not a date"),
        ("tomorrow at 25:00", "is not a time of day"),
        ("tomorrow at 3:75pm", "is not a time of day"),
        ("Monday March 12 at 3pm", "not a Monday"),
        ("tomorrow 3pm 4pm", "conflicts"),
        ("tomorrow 3pm to 2pm", "not after the start"),
        ("tomorrow 3pm for 0 minutes", "not a usable length"),
        ("tomorrow 3pm for 4000000000 hours", "not a usable length"),
        ("in 4000000000 weeks at 3pm", "is not a date"),
        ("tomorrow 3pm PST", "time zone"),
        ("tomorrow 3pm New York time", "as one time"),
        ("tomorrow before 2pm", "\"before 2pm\" as one time"),
        ("the Friday after next at 2pm", "as one time"),
        ("the first Monday of April at 2pm", "as one time"),
        ("tomorrow at 2pm for 90", "as one time"),
        ("Monday or Tuesday at 2pm", "as one time"),
        ("Monday and Friday at 2pm", "conflicts"),
        ("in April at 2pm", "one day"),
        ("every Monday at 3pm", "repeats"),
        ("next week at 3pm", "one day"),
        ("tomorrow", "time of day"),
        ("whenever", "cannot read"),
    ] {
        let error = booking(text).unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn names_and_numbers_that_look_like_times_stay_in_the_sentence() {
    for title in [
        "Meeting with Mark and Monica",
        "Lunch with May",
        "Call with April",
        "Tea with Wednesday Addams",
        "1:1 with Sun Li at 3M",
        "Morning run, 10k",
        "Friday drinks in room 4",
        "Viewing at 5 Elm Street on the 3rd floor",
        "Q3 2027 review",
        "Coffee with Noon",
        "Coffee with Or",
        "Talk on sales in June",
    ] {
        let (when, others) = scan(&words(&format!("{title} 10 am tomorrow")), &now()).unwrap();
        assert_eq!((join(&others).as_str(), when.phrase().unwrap().as_str()), (title, "2027-03-11 at 10:00"));
    }
}

#[test]
fn days_on_which_the_clocks_change_keep_their_true_length() {
    let hours = |text| {
        let (start, end, _) = When::parse(text, &now()).unwrap().period(&now()).unwrap();
        start.duration_until(end).as_hours()
    };
    assert_eq!([hours("Sunday"), hours("November 7"), hours("next week")], [23, 25, 168]);
    assert_eq!(booking("Sunday 1am to 4am").unwrap(), "03-14 01:00 120m");
    assert_eq!(booking("Sunday all day").unwrap(), "03-14 00:00 1380m");
    let santiago = "2027-09-04T12:00[America/Santiago]".parse().unwrap();
    let whole_day = When::parse("tomorrow all day", &santiago).unwrap();
    assert_eq!(whole_day.length(&whole_day.start(&santiago, None).unwrap()), Ok(Some(1380)));
    assert!(booking("Sunday 2:30am").unwrap_err().contains("clocks go forward"));

    let start = |text| rfc3339(&When::parse(text, &now()).unwrap().start(&now(), None).unwrap());
    assert_eq!(start("Monday 3pm"), "2027-03-15T15:00:00-04:00");
    assert_eq!(start("November 7 1:30am"), "2027-11-07T01:30:00-04:00");
    assert_eq!(start("2027-11-07T01:30:00-05:00"), "2027-11-07T01:30:00-05:00");

    let [first, second] = ["04", "05"].map(|it| format!("2027-11-07T01:30-{it}:00[America/New_York]").parse().unwrap());
    assert!(span_label(&first, &second).ends_with("1:30 AM EDT to 1:30 AM EST"));
}

#[test]
fn lengths_are_read_in_words_or_iso_8601() {
    let minutes = ["1 hour", "PT1H30M", "half an hour", "2 days", "45m"].map(|it| When::parse_minutes(it, &now()));
    assert_eq!(minutes, [60, 90, 30, 2880, 45].map(Ok));
    assert!(When::parse_minutes("-5m", &now()).is_err() && When::parse_minutes("tomorrow", &now()).is_err());
}
