//! `assistant import`, on fictional exports in the styles of Google, Apple and Outlook.

use std::process::Output;

use jiff::Timestamp;

use crate::app::*;

const GOOGLE: &str = include_str!("../exports/google.ics");
const OUTLOOK: &str = include_str!("../exports/outlook.ics");
const APPLE: &str = include_str!("../exports/apple.ics");
const TAKEOUT: &str = include_str!("../exports/takeout.mbox");
const MESSAGE: &str = include_str!("../exports/message.eml");
const ALL: [&str; 5] = [GOOGLE, OUTLOOK, APPLE, TAKEOUT, MESSAGE];

on_both_databases! {
    a_series_keeps_its_hour_and_its_exceptions_across_a_clock_change,
    zones_are_read_by_windows_name_and_by_definition,
    floating_times_lengths_and_todos_are_read_from_every_calendar_in_a_file,
    mail_is_decoded_and_found,
    importing_again_adds_nothing_however_the_file_was_saved,
    imports_at_once_add_each_item_once,
    a_newer_export_changes_only_what_the_person_has_not,
    an_invitation_to_one_occurrence_leaves_the_rest_in_either_order,
    what_cannot_be_read_is_named_and_the_rest_is_kept,
    an_all_day_series_ends_on_its_last_day_in_any_organisers_zone,
    a_time_names_the_same_day_of_an_all_day_series_wherever_the_person_is,
    rules_give_the_days_that_the_standard_asks_for,
    needless_rule_parts_and_answers_to_invitations_change_nothing,
    flowed_text_is_unwrapped_and_ascii_is_read_as_utf8,
    a_date_is_right_or_is_said_to_be_in_doubt,
    a_from_line_in_the_text_does_not_split_an_email,
    mail_in_odd_shapes_keeps_its_text_and_date,
    very_long_mail_is_shortened_and_still_found,
    mail_from_before_the_index_is_found,
    an_import_that_fails_part_way_is_finished_by_the_next,
}

impl App {
    fn save(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.dir.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    fn import(&self, bytes: impl AsRef<[u8]>) -> String {
        self.save("export", bytes);
        self.run(&["import", "export"]).reply
    }

    /// The summary and the errors of an import that cannot read everything.
    fn import_partly(&self, files: &[&str]) -> (String, String) {
        let Output { status, stdout, stderr } = self.command(&[&["import"], files].concat()).output().unwrap();
        assert_eq!(status.code(), Some(1));
        (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
    }

    /// The items of a list, without their numbers, quotes or year.
    fn list(&self, message: &str) -> Vec<String> {
        let reply = self.say(message).reply.replace('"', "").replace(" 2027", "");
        reply.lines().skip(1).map(|line| line.split_once(". ").expect(&reply).1.into()).collect()
    }

    /// Empties a table, and returns the days and times that one of its columns held.
    async fn take_times(&self, column: &str, table: &str, zone: &str) -> Vec<String> {
        let mut seconds = self.sql(&format!("DELETE FROM {table} RETURNING CAST({column} AS TEXT)")).await;
        seconds.sort();
        let zoned = seconds.iter().map(|it| Timestamp::from_second(it.parse().unwrap()).unwrap().in_tz(zone).unwrap());
        zoned.map(|it| it.strftime("%d %H:%M").to_string()).collect()
    }

    fn delete(&self, what: &str) {
        assert_eq!(self.say(&format!("Delete {what}")).status, "paused");
        assert_has(&self.say("yes").reply, "Deleted");
    }
}

/// A calendar of one event for each text, in which `|` ends a line.
fn calendar(events: &[&str]) -> String {
    let events: String = events.iter().map(|event| format!("BEGIN:VEVENT|{event}|END:VEVENT|")).collect();
    format!("BEGIN:VCALENDAR|{events}END:VCALENDAR|").replace('|', "\r\n")
}

async fn a_series_keeps_its_hour_and_its_exceptions_across_a_clock_change(app: App) {
    let summary = app.import(GOOGLE);
    assert_has(&summary, "Listed 1 repeating event only to the end of 2032.");
    assert_has(&summary, "Left out 2 cancelled items.");
    assert_eq!(
        app.list("Show my calendar 2027-03-01 to 2027-03-22"),
        [
            "Standup on Friday 5 March, 9:00 AM to 9:15 AM",
            "Standup on Monday 8 March, 9:00 AM to 9:15 AM",
            "Lunch, with Zoë; bring the café menu on Thursday 11 March, 12:00 PM to 1:00 PM",
            "Standup on Friday 12 March, 9:00 AM to 9:15 AM",
            "Ski trip on Saturday 13 March to Sunday 14 March, all day",
            "Standup on Monday 15 March, 9:00 AM to 9:15 AM",
            "Standup with guests on Thursday 18 March, 11:00 AM to 11:30 AM",
            "Standup on Monday 22 March, 9:00 AM to 9:15 AM",
        ]
    );
    assert_eq!(app.list("Show my calendar 2032-12-31"), ["Standup on Friday 31 December 2032, 9:00 AM to 9:15 AM"]);
    assert_has(&app.say("Show my calendar 2033-01-03").reply, "listed only to the end of 2032");

    assert_has(&app.run(&["import", "export", "--now", "2028-01-05T12:00:00Z"]).reply, "Added 156 events.");
    assert_eq!(app.list("Show my calendar 2033-01-03"), ["Standup on Monday 3 January 2033, 9:00 AM to 9:15 AM"]);
}

async fn zones_are_read_by_windows_name_and_by_definition(app: App) {
    assert_eq!(app.import(OUTLOOK), "Added 7 events.");
    assert_eq!(
        app.list("Show my calendar"),
        [
            "Berlin sync on Thursday 11 March, 10:00 AM to 11:00 AM",
            // New York's clocks have gone forward, and Berlin's have not yet.
            "Berlin sync on Thursday 18 March, 11:00 AM to 12:00 PM",
            "Office closed on Monday 22 March, all day",
            "Office closed on Wednesday 24 March, all day",
            "Month end on Wednesday 31 March, 12:00 PM to 1:00 PM",
            "Berlin sync on Thursday 1 April, 10:00 AM to 11:00 AM",
            "Month end on Friday 30 April, 12:00 PM to 1:00 PM",
        ]
    );
}

async fn floating_times_lengths_and_todos_are_read_from_every_calendar_in_a_file(app: App) {
    assert_eq!(app.import(APPLE), "Added 6 events and 3 tasks.");
    assert_eq!(
        app.list("Show my calendar"),
        [
            "Yoga on Thursday 11 March, 7:00 AM to 8:30 AM",
            "Tickets go on sale on Friday 12 March, 12:00 AM",
            "Night feed on Saturday 13 March, 2:30 AM to 2:45 AM",
            "Night feed on Sunday 14 March, 3:30 AM to 3:45 AM",
            "Night feed on Monday 15 March, 2:30 AM to 2:45 AM",
            "Yoga on Tuesday 16 March, 8:00 AM to 8:30 AM",
        ]
    );
    assert_eq!(app.list("Show my calendar on Friday"), ["Tickets go on sale on Friday 12 March, 12:00 AM"]);
    let open = ["File taxes (due Thursday 15 April)", "Call the bank (due Friday 12 March, 10:00 AM)"];
    assert_eq!(app.list("Show my tasks"), open);
    assert_eq!(app.list("Show my completed tasks"), ["Buy skis, done"]);
}

async fn mail_is_decoded_and_found(app: App) {
    app.save("Mail/Inbox.mbox/mbox", TAKEOUT);
    app.save("Mail/Inbox.mbox/table_of_contents", [0, 13, 186, 176]);
    app.save("Mail/Drafts.mbox/mbox", "");
    app.save("Mail/Notes.EML", MESSAGE);
    assert_eq!(app.run(&["import", "Mail"]).reply, "Added 3 emails.\nLeft out 2 emails in spam or trash.");
    let mail = [
        "Café plans from Zoë Example <zoe@example.com>, Tuesday 9 March, 10:00 AM",
        "Your order from shop@example.com, Monday 8 March, 10:00 AM",
        "会議 notes from Example, Omar <omar@example.com>, Friday 5 March, 9:00 AM",
    ];
    assert_eq!(app.list("Show my unread emails"), [mail[0]]);
    assert_eq!(app.list("Find emails from example"), mail);
    for (query, nth) in [("CAFE sou", 0), ("100% c++", 0), ("biscuits total receipt", 1), ("会議", 2)] {
        assert_eq!(app.list(&format!("Find emails about \"{query}\"")), [mail[nth]], "{query}");
    }
    for query in ["hidden", "oup", "%", "*", "soup OR tea", "\\", "＂ ＇", "a&b|!c"] {
        assert_has(&app.say(&format!("Find emails about \"{query}\"")).reply, "You have no emails");
    }
    assert_eq!(
        app.sql("SELECT body FROM assistant_mail ORDER BY received_at DESC").await,
        [
            "It costs €5.\nFrom the menu: soup.\n\nFrom here on, 100% C++.",
            "Tea & biscuits\nTotal 12\nAttachment: receipt.pdf",
            "From now on we meet on Fridays.",
        ]
    );

    assert_has(&app.import(TAKEOUT.replace(" Unread", " Opened")), "Updated 1 email.");
    app.import(TAKEOUT);
    assert_eq!(app.say("Show my unread emails").reply, "You have no unread emails.");
}

async fn importing_again_adds_nothing_however_the_file_was_saved(app: App) {
    for text in ALL {
        app.import(text);
        let again = app.import(text);
        assert!(again.starts_with("Added nothing.\nSkipped"), "{again}");
        let utf16: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [format!("\u{feff}\n{text}").replace('\n', "\r\n").into_bytes(), text.trim_end().into(), utf16] {
            assert_eq!(app.import(saved), again);
        }
    }
    let mut folded = GOOGLE.as_bytes().to_vec();
    let within = GOOGLE.find('ë').unwrap() + 1;
    folded.splice(within..within, *b"\r\n\t");
    assert_has(&app.import(folded), "Added nothing.\nSkipped");
    let boxed = format!("From - Fri Mar 05 14:00:00 2027\n{}\n", MESSAGE.replace("\nFrom ", "\n>From "));
    assert_eq!(app.import(boxed.repeat(2)), "Added nothing.\nSkipped 2 emails imported before.");
}

async fn imports_at_once_add_each_item_once(app: App) {
    let mail = |nth| format!("From -\nMessage-ID: <same@example.com>\nSubject: Note {nth}\n\nText\n\n");
    app.save("many.mbox", (0..2500).map(mail).collect::<String>());
    app.save("outlook.ics", OUTLOOK);
    let orders = [["many.mbox", "outlook.ics"], ["outlook.ics", "many.mbox"], ["many.mbox", "many.mbox"]];
    let children = orders.map(|[first, second]| app.command(&["--json", "import", first, second]).spawn().unwrap());
    for child in children {
        printed(&child.wait_with_output().unwrap());
    }
    assert_eq!(app.sql("SELECT subject FROM assistant_mail").await.len(), 2500);
    assert_eq!(app.sql("SELECT title FROM assistant_events").await.len(), 7);
}

async fn a_newer_export_changes_only_what_the_person_has_not(app: App) {
    let old = calendar(&[
        "UID:a|DTSTAMP:20270301T000000Z|SUMMARY:Gym|DTSTART:20270315T080000|DURATION:PT1H|RRULE:FREQ=DAILY;COUNT=5",
        "UID:b|DTSTAMP:20270301T000000Z|SUMMARY:Party|DTSTART;VALUE=DATE:20270320",
        "UID:c|DTSTAMP:20270301T000000Z|SUMMARY:Picnic|DTSTART;VALUE=DATE:20270321",
    ]);
    let new = calendar(&[
        "UID:a|DTSTAMP:20270309T000000Z|SUMMARY:Gym|DTSTART:20270315T100000|DURATION:PT1H|RRULE:FREQ=DAILY;COUNT=4",
        "UID:b|DTSTAMP:20270309T000000Z|SUMMARY:Party|DTSTART;VALUE=DATE:20270320|STATUS:CANCELLED",
        "UID:d|DTSTAMP:20270309T000000Z|SUMMARY:Concert|DTSTART;VALUE=DATE:20270322",
    ]);
    assert_eq!(app.import(&old), "Added 7 events.");
    app.delete("gym on March 16");
    assert_has(&app.say("Move gym on March 17 to 6pm").reply, "Updated the event");
    assert_eq!(app.import(&old), "Added nothing.\nSkipped 7 events imported before.");
    assert_eq!(
        app.import(&new),
        "Added 1 event.\nUpdated 2 events.\nRemoved 2 events that the calendar has cancelled.\n\
         Kept your own changes to 2 events.\nLeft out 1 cancelled item."
    );
    assert_eq!(app.import(&old), "Added nothing.\nSkipped 7 events imported before.");
    assert_eq!(
        app.list("Show my calendar"),
        [
            "Gym on Monday 15 March, 10:00 AM to 11:00 AM",
            "Gym on Wednesday 17 March, 6:00 PM to 7:00 PM",
            "Gym on Thursday 18 March, 10:00 AM to 11:00 AM",
            "Picnic on Sunday 21 March, all day",
            "Concert on Monday 22 March, all day",
        ]
    );

    app.import(APPLE);
    app.delete("the task file taxes");
    assert_has(&app.import(APPLE.replace("NEEDS-ACTION", "COMPLETED")), "Added nothing.\nUpdated 1 task.");
    assert_eq!(app.say("Show my tasks").reply, "You have no open tasks.");
}

async fn an_invitation_to_one_occurrence_leaves_the_rest_in_either_order(app: App) {
    let series = "DTSTAMP:20270301T000000Z|SUMMARY:Gym|DTSTART:20270315T080000|RRULE:FREQ=DAILY;COUNT=2";
    let change = "DTSTAMP:20270309T000000Z|SUMMARY:Swim|RECURRENCE-ID:20270316T080000|DTSTART:20270317T090000";
    for (uid, event) in [(1, series), (1, change), (2, change), (2, series)] {
        app.import(calendar(&[&format!("UID:{uid}|{event}")]));
    }
    let (gym, swim) = ("Gym on Monday 15 March, 8:00 AM", "Swim on Wednesday 17 March, 9:00 AM");
    assert_eq!(app.list("Show my calendar"), [gym, gym, swim, swim]);
}

async fn what_cannot_be_read_is_named_and_the_rest_is_kept(app: App) {
    let bad = [
        ("DTSTART:20270230T090000", "its DTSTART: \"20270230T090000\" is not a date"),
        ("DTSTART;TZID=Mars:20270311T090000", "its DTSTART: the time zone \"Mars\" is not known"),
        ("DTSTART:20270311T090000|DTEND:20270311T080000", "it ends before it starts"),
        ("DTSTART:20270311T090000|DURATION:soon", "\"soon\" is not a duration"),
        ("DTSTART:20270311T090000|RRULE:FREQ=OFTEN", "its RRULE"),
        ("DTSTART:20270311T090000|RRULE:FREQ=SECONDLY", "its RRULE: it repeats more than 50000 times"),
        ("DTSTART:20270311T090000|BEGIN:VALARM", "END:VALARM is missing"),
        ("DTSTART:20270311T090000|RRULE:FREQ=DAILY;INTERVAL=0", "its RRULE: INTERVAL must be 1 or more"),
        ("DTSTART:20270311T090000|RRULE:FREQ=WEEKLY;BYDAY=2TH", "its RRULE: a numbered BYDAY needs"),
        ("DTSTART:20270311T090000|RRULE:FREQ=MONTHLY;BYDAY=2TH,FR", "its RRULE: a BYDAY with both"),
        ("SUMMARY;ENCODING=QUOTED-PRINTABLE:Caf=C3=A9", "its SUMMARY is quoted-printable"),
        ("DTSTART:20270311T090000|RRULE;X-A=\"a\",b:FREQ=DAILY", "its RRULE is not of the form"),
        ("LOCATION:Nowhere", "it has no DTSTART"),
    ];
    let good = "UID:shared|DTSTART:20270311T090000|X-JUNK;;|SUMMARY:Good\0\u{1b}";
    let mut events: Vec<_> = bad.iter().zip(0..).map(|((rest, _), nth)| format!("SUMMARY:Bad {nth}|{rest}")).collect();
    events.extend([format!("{good}one"), format!("{good}two")]);
    app.save("mixed.ics", calendar(&events.iter().map(String::as_str).collect::<Vec<_>>()));
    app.save("cut.ics", &APPLE[..APPLE.find("DTSTART;TZID=/").unwrap()]);
    app.save("mixed.mbox", format!("From x Tue Mar 09 15:00:00 2027\nnot an email\n\n{TAKEOUT}"));
    app.save("empty.eml", "\n");
    app.save("wide.ics", "BEGIN:VCALENDAR\r\n".bytes().flat_map(|byte| [byte, 0]).collect::<Vec<_>>());
    app.save("takeout.zip", b"PK\x03\x04");

    let (summary, errors) = app.import_partly(&[
        "missing.ics",
        "empty.eml",
        "wide.ics",
        "takeout.zip",
        "mixed.ics",
        "cut.ics",
        "mixed.mbox",
    ]);
    assert_has(&summary, "Added 4 events and 2 emails.");
    assert_has(&summary, "Could not read 20 items.");
    for (nth, (_, cause)) in bad.iter().enumerate() {
        assert_has(&errors, &format!("event \"Bad {nth}\": {cause}"));
    }
    for expected in [
        "error: missing.ics: ",
        "error: empty.eml: it is empty",
        "error: wide.ics: it is not UTF-8 text",
        "error: takeout.zip: it is a zip archive",
        "error: mixed.ics:2: event \"Bad 0\"",
        "error: cut.ics:1: calendar: it has no END:VCALENDAR",
        "error: cut.ics:11: event \"Tickets go on sale\": END:VEVENT is missing",
        "error: mixed.mbox:1: email: it has no From",
    ] {
        assert_has(&errors, expected);
    }
    assert!(app.has_event("Good one").await && app.has_event("Good two").await);
}

async fn an_all_day_series_ends_on_its_last_day_in_any_organisers_zone(app: App) {
    let midnights = ["12T130000", "12T230000", "13T000000", "13T050000", "13T080000"];
    let last_seconds = ["13T125959", "13T182959", "13T235959", "14T045959", "14T075959"];
    for until in midnights.into_iter().chain(last_seconds) {
        let event = format!("DTSTART;VALUE=DATE:20270311|RRULE:FREQ=DAILY;UNTIL=202703{until}Z");
        assert_eq!(app.import(calendar(&[&event])), "Added 3 events.", "{until}");
    }
}

async fn a_time_names_the_same_day_of_an_all_day_series_wherever_the_person_is(app: App) {
    // The organiser's zone, and how it names a day: on the day before or the day itself, at a time.
    let organisers = [
        ("X-WR-TIMEZONE:Pacific/Auckland", 1, "110000Z"),
        ("BEGIN:VTIMEZONE|TZID:Fiji Standard Time|END:VTIMEZONE", 1, "120000Z"),
        ("X-WR-TIMEZONE:Europe/London", 0, "120000Z"),
        ("X-WR-TIMEZONE:Pacific/Honolulu", 0, "100000Z"),
        ("VERSION:2.0", 1, "230000Z"),
    ];
    for zone in ["America/New_York", "Pacific/Fiji", "Pacific/Kiritimati"] {
        for (declared, before, time) in organisers {
            let [skipped, moved, last, added] = [12, 13, 14, 17].map(|day| format!("202703{}T{time}", day - before));
            let uid = format!("UID:{zone}{declared:.20}{time}").replace('|', "");
            let series = format!("DTSTART:20270311|RRULE:FREQ=DAILY;UNTIL={last}|EXDATE:{skipped}|RDATE:{added}");
            let file =
                calendar(&[&format!("{uid}|{series}"), &format!("{uid}|RECURRENCE-ID:{moved}|DTSTART:20270320")]);
            app.save("days.ics", file.replacen('\n', &format!("\n{}\n", declared.replace('|', "\n")), 1));
            printed(&app.command(&["--json", "import", "days.ics"]).env("TZ", zone).output().unwrap());
            let starts = app.take_times("starts_at", "assistant_events", zone).await;
            assert_eq!(starts, ["11 00:00", "14 00:00", "17 00:00", "20 00:00"], "{declared} in {zone}");
        }
    }
    app.import(calendar(&["DTSTART;VALUE=DATE:20270311|DTEND:20270312T235959"]));
    assert_eq!(app.take_times("ends_at", "assistant_events", "America/New_York").await, ["13 00:00"]);
}

async fn rules_give_the_days_that_the_standard_asks_for(app: App) {
    for (start, rule, expected) in [
        ("0311T090000", "WEEKLY;INTERVAL=2;BYDAY=MO,TH,FR;BYSETPOS=2;COUNT=2", ["11 14:00", "25 13:00"]),
        ("0311T090000", "YEARLY;BYWEEKNO=10,11;COUNT=2", ["11 14:00", "18 13:00"]),
        // UNTIL is at the second 1:15 of the night when the clocks go back.
        ("1106T013000", "DAILY;UNTIL=20271107T061500Z", ["06 05:30", "07 05:30"]),
        ("0311T090000", "HOURLY;UNTIL=20270311T150000Z", ["11 14:00", "11 15:00"]),
    ] {
        app.import(calendar(&[&format!("DTSTART;TZID=America/New_York:2027{start}|RRULE:FREQ={rule}")]));
        assert_eq!(app.take_times("starts_at", "assistant_events", "UTC").await, expected, "{rule}");
    }
}

async fn needless_rule_parts_and_answers_to_invitations_change_nothing(app: App) {
    let event = "UID:a|SUMMARY:Fair|DTSTART;VALUE=DATE:20270311";
    app.import(calendar(&[&format!("{event}|RRULE:FREQ=DAILY;COUNT=2;BYHOUR=9;X-RELATIVE=1")]));
    for method in ["REPLY", "COUNTER"] {
        let answer = calendar(&[event]).replace("BEGIN:VEVENT", &format!("METHOD:{method}\r\nBEGIN:VEVENT"));
        assert_eq!(app.import(answer), "Added nothing.\nLeft out 1 answer to an invitation.");
    }
    assert_eq!(
        app.list("Show my calendar"),
        ["Fair on Thursday 11 March, all day", "Fair on Friday 12 March, all day"]
    );
}

async fn flowed_text_is_unwrapped_and_ascii_is_read_as_utf8(app: App) {
    for (kind, sent, text) in [
        ("plain; format=flowed", "We |meet.| From |here||Bye |-- |Ann", "We meet.\nFrom here\n\nBye \n-- \nAnn"),
        ("plain; Format=\"Flowed\"; DelSp=Yes", "Inter |national  |会 |議", "International 会議"),
        ("plain; format=flowed", ">> a |>> b |> c |>d|>|e", ">> a b \n> c d\n>\ne"),
        ("plain; delsp=yes", "Not |flowed", "Not \nflowed"),
        ("plain; charset=US-ASCII", "Café", "Café"),
        ("html; charset=ANSI_X3.4-1968", "<p>Zoë</p>", "Zoë"),
    ] {
        let mail = format!("Date: 5 Mar 2027 14:00 GMT|Content-Type: text/{kind}||{sent}|");
        assert_eq!(app.import(mail.replace('|', "\r\n")), "Added 1 email.");
        assert_eq!(app.sql("SELECT body FROM assistant_mail ORDER BY id DESC LIMIT 1").await, [text]);
    }
}

async fn a_date_is_right_or_is_said_to_be_in_doubt(app: App) {
    let sure = [
        "Date: Fri, 5 Mar 2027 02:00:00 PM -0500",
        "Date: Friday, March 5, 2027 2:00 pm EST",
        "Date: 6 Mar 27 12:00AM +0500",
        "Date: Fri, 5 Mar 2027 20:00:00 CET",
        "Date: Fri, 5 Mar 2027 20:00:00 GMT+01:00",
        "Date: Sat, 6 Mar 2027 3:00:00 CST +0800",
        "Date: Mon,| 5 Mar (a comment) 2027 15:30| -0330 (and (another))",
        "Date: 2027-03-05T20:00:00+01:00",
        "Date: 6 Mar 2027 00:30 IST|Received: by example.com; Fri, 5 Mar 2027 19:00:00 +0000",
        "From ann at example.com  Fri Mar  5 19:00:00 2027|Date: 6 Mar 2027 00:30 IST",
        "From 1@xxx Fri Mar 05 20:00:00 +0100 2027|Date: 31 Feb 2027 09:00:00 +0000",
        "From : ann@example.com|Date : 5 Mar 2027 19:00 UT",
        "X-A+B : 1|Date: 5 Mar 2027 19:00 Z",
    ];
    let (zoneless, undated) = ("Took the time of 1 email for UTC", "Gave the present time to 1 email");
    let doubtful = [
        ("Date: 5 Mar 2027 19:00 IST", "05 19:00", zoneless),
        ("Date: 5 Mar 2027 19:00 GMT+1", "05 19:00", zoneless),
        ("Date: Fri Mar  5 19:00:00 2027", "05 19:00", zoneless),
        ("Date: 03/05/2027 19:00:00 +0000", "10 14:30", undated),
        ("Date: mar, 5 ene 2027 19:00:00 +0000", "10 14:30", undated),
    ];
    for (headers, time, note) in sure.map(|headers| (headers, "05 19:00", "")).into_iter().chain(doubtful) {
        let summary = app.import(format!("{}\n\nAbout {headers}", headers.replace('|', "\n")));
        assert!(summary.contains(note) && summary.contains('\n') != note.is_empty(), "{headers}: {summary}");
        assert_eq!(app.take_times("received_at", "assistant_mail", "UTC").await, [time], "{headers}");
    }
}

async fn a_from_line_in_the_text_does_not_split_an_email(app: App) {
    let start = "From ann@example.com Fri Mar  5 14:00:00 2027";
    let text = format!("It began:||{start}||and so on.||From 5 March 2027 9:00|Where: here||From Monday|To: Friday");
    let mbox = format!(
        "{start}|Subject: a||{text}||{start}||\u{feff}X: 1|Subject: b||Two|{start}|>{start}|Subject: c||Three|"
    );
    assert_eq!(app.import(mbox.replace('|', "\n")), "Added 3 emails.");
    assert_eq!(
        app.sql("SELECT body FROM assistant_mail ORDER BY id").await,
        [&text.replace('|', "\n"), "Two", "Three"]
    );
}

async fn mail_in_odd_shapes_keeps_its_text_and_date(app: App) {
    let two = |kind: &str, first: &str, second: &str| {
        format!("Content-Type: multipart/{kind}; boundary=b||--b||{first}|--b|Content-Type: {second}|--b--")
    };
    let mails = [
        (two("alternative", " ", "text/html||<p>Only here</p>"), "Only here"),
        (two("mixed", "Look", "image/png; name=cat.png||x"), "Look\nAttachment: cat.png"),
        ("Content-Type: multipart/mixed; boundary=b||No parts".into(), "No parts"),
        ("X-Gmail-Labels: Inbox,\"Ads, spam, offers\"||Wanted".into(), "Wanted"),
        ("|Hi||From what I hear|Note: it is off".into(), "Hi\n\nFrom what I hear\nNote: it is off"),
    ];
    for (nth, (rest, text)) in mails.into_iter().enumerate() {
        let mail = format!("From -|Subject: {nth}|Date: Fri, 5 Mar 2027 14:00 GMT|{rest}|");
        assert_eq!(app.import(mail.replace('|', "\n")), "Added 1 email.", "{text}");
        assert_eq!(app.sql("SELECT body FROM assistant_mail ORDER BY id DESC LIMIT 1").await, [text]);
    }
    assert_has(&app.say("Find emails about wanted").reply, "Friday 5 March");
    assert_has(&app.import(b"Subject: Caf\xe9\n\nText"), "Lost some characters of 1 email");
}

async fn very_long_mail_is_shortened_and_still_found(app: App) {
    let words: String = (0..40_000).map(|nth| format!("w{nth} ")).collect();
    let (long, mail) = ("語".repeat(3000), MESSAGE.trim_end());
    assert_eq!(app.import(format!("{mail} {long} {words}")), "Added 1 email.\nShortened 1 very long text.");
    assert_eq!(app.list(&format!("Find emails about \"w20000 {}\"", &long[..300])).len(), 1);
}

async fn mail_from_before_the_index_is_found(app: App) {
    let app = app.with_demo().with_demo();
    if app.db.starts_with("postgres") {
        app.sql("ALTER TABLE assistant_mail DROP COLUMN terms").await;
    } else {
        app.sql("DROP TABLE assistant_mail_terms").await;
    }
    assert_eq!(app.list("Find emails about noodle").len(), 1);
}

async fn an_import_that_fails_part_way_is_finished_by_the_next(app: App) {
    app.import(MESSAGE);
    let subjects = (0..2500).map(|nth| nth.to_string()).chain(["会議 notes".into()]);
    let mails: String = subjects.map(|subject| format!("From -\nSubject: {subject}\n\nText\n")).collect();
    app.sql("CREATE UNIQUE INDEX obstacle ON assistant_mail (subject)").await;
    app.save("many.mbox", mails);
    assert_has(&app.fail(&["import", "many.mbox"]), "the import stopped, and is safe to run again");
    let stored = app.sql("SELECT subject FROM assistant_mail").await.len();
    assert!((2..2502).contains(&stored), "{stored}");

    app.sql("DROP INDEX obstacle").await;
    assert_has(&app.run(&["import", "many.mbox"]).reply, &format!("Added {} emails.", 2502 - stored));
}

#[test]
fn input_that_would_exhaust_memory_or_the_stack_is_refused() {
    let app = App::on_sqlite();
    let nested = |depth| "Subject: Fwd\nContent-Type: message/rfc822\n\n".repeat(depth) + MESSAGE;
    app.save("deep.eml", nested(50_000));
    app.save("allowed.eml", nested(60));
    let sixty = (0..60).map(|nth| nth.to_string()).collect::<Vec<_>>().join(",");
    let rule = format!("FREQ=YEARLY;BYMINUTE={sixty};BYSECOND={sixty}");
    app.save("dense.ics", calendar(&[&format!("DTSTART:20270311T090000|RRULE:{rule}")]));
    let (summary, errors) = app.import_partly(&["deep.eml", "dense.ics", "allowed.eml"]);
    assert_has(&summary, "Added 1 email.");
    assert_has(&errors, "deep.eml:1: email: it has over 1000 parts");
    assert_has(&errors, "more than 1440 times of day");
}
