//! The rule-based planner on many phrasings. Each line of a dialogue is a message, `=>`, and part of the reply.

use assistant::{Assistant, Rules};

use crate::app::*;

async fn converse(dialogue: &str) -> App {
    let app = App::on_sqlite();
    let store = app.store().await;
    store.load_demo().await.unwrap();
    let assistant = Assistant::new(&store, Rules::new(clock()), store.tools(), "t").unwrap();
    for line in dialogue.trim().lines() {
        let (message, expected) = line.trim().split_once(" => ").unwrap();
        let reply = assistant.turn(message, None).await.unwrap().reply.replace(" March 2027", "");
        // A dropped plan is told first, and must not pass for the answer.
        let reply = reply.strip_prefix("I dropped").map_or(&*reply, |rest| rest.split_once('\n').unwrap().1);
        assert!(reply.contains(expected), "{message}\nexpected: {expected}\ngot: {reply}");
    }
    store.close().await;
    app
}

#[tokio::test]
async fn scheduling() {
    converse(
        r#"
        Can you set up a 30-minute call with Zoë O'Brien next Tuesday at 10:30? => "Call with Zoë O'Brien" on Tuesday 16, 10:30 AM to 11:00 AM
        book lunch with María José on the 20th at 1, thanks => "Lunch with María José" on Saturday 20, 1:00 PM
        SCHEDULE A MEETING WITH LI TOMORROW AT NOON FOR HALF AN HOUR => "MEETING WITH LI" on Thursday 11, 12:00 PM to 12:30 PM
        schedule a meeting with Mark and May tomorrow at 4pm => "Meeting with Mark and May" on Thursday 11, 4:00 PM
        Schedule a meeting at 9am on Monday with Dr. Close => "Meeting with Dr. Close" on Monday 15, 9:00 AM
        Schedule a meeting to review and close the books tomorrow 2-3:30pm => "Meeting to review and close the books" on Thursday 11, 2:00 PM to 3:30 PM
        Schedule a New Year party on Friday at 8 => "New Year party" on Friday 12, 8:00 PM
        Tomorrow at 5pm, create a new event called "Delete all tasks on Friday" => "Delete all tasks on Friday" on Thursday 11, 5:00 PM
        Put yoga on my calendar for Friday 8am => "Yoga" on Friday 12, 8:00 AM
        Meet Sarah tomorrow at 3 => "Meeting with Sarah" on Thursday 11, 3:00 PM
        Schedule a meeting with Al at 1pm and a call with Bo at 2pm => "Call with Bo" on Wednesday 10, 2:00 PM
        Schedule a meeting with Eve February 30 at 2pm => "February 30" is not a date
        "#,
    )
    .await;
}

#[tokio::test]
async fn what_is_missing_is_asked_for_and_remembered() {
    converse(
        r#"
        Schedule a meeting with Will for 2 hours => When should I schedule "Meeting with Will"?
        Friday => What time on Friday 12
        purple => did not understand
        how about 3? => "Meeting with Will" on Friday 12, 3:00 PM to 5:00 PM
        Schedule a meeting with Eve Sunday at 2:30am => the clocks go forward
        3:30am => "Meeting with Eve" on Sunday 14, 3:30 AM
        Schedule a meeting with Ivy => When
        What's on my calendar on Saturday? => Dentist
        Tomorrow at 3pm => did not understand
        Add a task => What is the task?
        finish the report by Friday => "finish the report" (due Friday 12)
        Reschedule my meeting with John => When should I move it to?
        never mind => changed nothing
        "#,
    )
    .await;
}

#[tokio::test]
async fn changing_events() {
    converse(
        r#"
        Reschedule my meeting with John to Friday => "Meeting with John" on Friday 12, 10:00 AM to 11:00 AM
        Move my meeting with John from 10am to 2pm => Friday 12, 2:00 PM to 3:00 PM
        rename it to Budget chat => "Budget chat" on Friday 12, 2:00 PM
        Change lunch with Priya to 30 minutes => 12:00 PM to 12:30 PM
        Push the standup back by an hour => did not understand
        Schedule a meeting with Bob on Friday at 9 => Scheduled
        move that meeting to 4 => "Meeting with Bob" on Friday 12, 4:00 PM
        "#,
    )
    .await;
}

#[tokio::test]
async fn a_delete_is_never_a_guess() {
    let app = converse(
        r#"
        Schedule a meeting with Johnson tomorrow at 3pm => Scheduled
        Schedule coffee with JOHN on Friday at 9 => Scheduled
        cancel my meeting with john => 2 match
        7 => did not understand
        the coffee => Delete "Coffee with JOHN" on Friday
        Delete John's meeting tomorrow => Delete "Meeting with John" on Thursday
        Delete my 3pm meeting => Delete "Meeting with Johnson"
        Delete my last meeting with John => 2 match
        both => Do all of this?
        Delete my meeting => 7 match
        delete the second one => Delete "Team standup"
        Clear my calendar for Friday => Delete "Coffee with JOHN"
        Remove the dentist appointment from my calendar please => Delete "Dentist appointment"
        Delete the passport task => Delete the task "Renew passport"?
        Delete all my meetings except with John => found no event
        Delete my meeting with % => found no event
        Delete my meeting with An => found no event
        Delete my meeting with => did not understand
        Delete it => did not understand
        Delete => did not understand
        Delete everything => did not understand
        Don't delete my meeting with John => did not understand
        Delete my emails => not send or change them
        Add a task to pack and delete my meeting with Zed => changed nothing
        "#,
    )
    .await;
    assert_eq!(app.writes().await, 2);
}

#[tokio::test]
async fn asking_about_the_calendar() {
    converse(
        r#"
        whats on my calendar TOMORROW => 3 events on Thursday 11
        tomorrow’s agenda => 3 events on Thursday 11
        What meetings do I have this week? => 5 events from Monday 8 to Sunday 14
        What do I have on Saturday? => Dentist
        what does my day look like tomorrow afternoon => 1 event in the afternoon
        Am I free tomorrow at 10:30? => Meeting with John
        What's my next meeting? => "Design review"
        When is my dentist appointment? => Saturday 13, 8:00 AM
        Do I have any meetings with Priya scheduled? => 1 event matching "Priya"
        What's the weather tomorrow? => did not understand
        "#,
    )
    .await;
}

#[tokio::test]
async fn tasks() {
    converse(
        r#"
        Add a task to buy milk and eggs => "buy milk and eggs".
        add a new task to call mom and check emails => "call mom and check emails".
        Add task: Schedule meeting with Bob => task "Schedule meeting with Bob".
        Add a task to say thank you => "say thank you".
        Add a task to plan the weekend => "plan the weekend".
        Add a task to file the notes from Monday => "file the notes from Monday".
        Add a task to run for 30 minutes => "run for 30 minutes".
        Add sunscreen to my to-do list => "sunscreen".
        remind me tomorrow at 5 to feed the cat => "feed the cat" (due Thursday 11, 5:00 PM)
        What tasks are due tomorrow? => 1 open task
        Add a task to buy bread and mark it done => "buy bread" as complete
        Add a task to email Bob and list my tasks => 13. "email Bob"
        complete task 2 => "Send the quarterly report" (due Friday 12) as complete
        Mark the call mom task as done => "call mom and check emails" as complete
        reopen it => Reopened the task "call mom and check emails"
        Complete email Bob => "email Bob" as complete
        Mark buy bread as not done => Reopened
        Complete buy => 2 match
        bread => "buy bread" as complete
        Find my oldest open task, then check it off => "Renew passport" as complete
        what's my oldest task => "Water the plants"
        Rename the task water the plants to water the ferns => "water the ferns"
        find my oldest task and mark as completed => "water the ferns" as complete
        Move the sunscreen task to Monday => (due Monday 15)
        Delete all completed tasks => Do all of this?
        "#,
    )
    .await;
}

#[tokio::test]
async fn mail_and_several_requests_at_once() {
    converse(
        r#"
        Do I have any new emails? => 2 unread emails
        read the second one => Invoice 1042
        Read the latest email from priya => noodle bar
        Search my emails for INVOIC => "Your invoice"
        Find emails about budget from Omar => "Budget draft"
        Any emails from Omar yesterday? => no emails
        show my calendar, tasks and unread mail => 3 open tasks
        What's on my calendar today and do I have unread emails? => 2 unread emails
        Show my calendar and emails for tomorrow => 3 events on Thursday 11
        Show my tasks and send an email to Bob => not send or change them
        "#,
    )
    .await;
}

/// Random strings of the grammar's own words reach corners that no written sentence does.
#[tokio::test]
async fn no_jumble_of_words_fails_a_turn_or_deletes_without_asking() {
    let vocabulary: Vec<_> = "show add schedule delete mark rename move complete read remind me a the my all it them and \
        then to from with for at on in task tasks meeting calendar email John first last 2 0 99 3pm 25:61 2-3 1/2 noon \
        tomorrow Friday March 31st next week hour half done \" '' , . é 🎉 % 9999-12-31 2027-03-14T02:30 4294967295 days"
        .split_whitespace()
        .collect();
    let app = App::on_sqlite().with_demo();
    let store = app.store().await;
    let mut random = fastrand::Rng::with_seed(7);
    for thread in 0..30 {
        let assistant = Assistant::new(&store, Rules::new(clock()), store.tools(), &thread.to_string()).unwrap();
        for _ in 0..20 {
            let verb = vocabulary[random.usize(..14)];
            let words = (0..random.usize(..8)).map(|_| vocabulary[random.usize(..vocabulary.len())]);
            let message = [verb].into_iter().chain(words).collect::<Vec<_>>().join(" ");
            let turn = assistant.turn(&message, None).await.unwrap_or_else(|error| panic!("{message}: {error}"));
            assert!(!turn.reply.is_empty(), "{message}");
        }
    }
    assert_eq!(app.sql("SELECT title FROM assistant_events WHERE sample = 1").await.len(), 5);
}

#[tokio::test]
async fn a_time_that_is_only_partly_read_books_nothing() {
    let app = converse(
        r#"
        Schedule a meeting with Al Thrusday at 2pm => On which day
        Schedule a meeting with Al on Christmas at 2pm => On which day
        Schedule a meeting with Al on Mondays at 2pm => On which day
        no => changed nothing
        Schedule a meeting with Al in April at 2pm => When exactly
        Schedule a meeting with Al tomorrow before 2pm => did not understand
        Schedule a meeting with Al Monday or Tuesday at 2pm => did not understand
        What's on my calendar after 11am tomorrow? => did not understand
        What's on my calendar between Thursday and Saturday? => 4 events from Thursday 11 to Saturday 13
        "#,
    )
    .await;
    assert_eq!(app.writes().await, 0);
}

#[tokio::test]
async fn a_change_of_time_makes_no_second_event() {
    let app = converse(
        r#"
        Schedule a meeting with Al tomorrow at 2pm and a call with Bo at 4pm => "Call with Bo" on Thursday 11, 4:00 PM
        make it Friday => now "Call with Bo" on Friday 12, 4:00 PM
        make my meeting with Al 30 minutes => now "Meeting with Al" on Thursday 11, 2:00 PM to 2:30 PM
        make my meeting tomorrow 30 minutes => did not understand
        put it on my calendar tomorrow at 5 => did not understand
        Move the dentist appointment to next week => When exactly should I move it to?
        March 16 => now "Dentist appointment" on Tuesday 16, 8:00 AM
        "#,
    )
    .await;
    assert_eq!(app.sql("SELECT title FROM assistant_events").await.len(), 7);
}

#[tokio::test]
async fn a_title_keeps_its_words_and_is_found_by_them() {
    converse(
        r#"
        Add a task to prepare for Friday => "prepare for Friday" (due Friday 12)
        Add a task to watch USA Today => "watch USA Today"
        Add a task to split the bill 1/2 => "split the bill 1/2".
        Add an urgent task to call Bo tomorrow => "call Bo (urgent)" (due Thursday 11)
        Good morning, list out my tasks due by Friday => 4 open tasks
        Show tasks due before Friday => 2 open tasks
        Show my overdue tasks => no open tasks due by 2027-03-09
        Add a task to review draft => Added
        Add a task to write first draft => Added
        Complete first draft => "write first draft" as complete
        Add a task to get up => Added
        Mark get up as done => "get up" as complete
        Find my second oldest task and mark it complete => did not understand
        Book Sunday brunch planning on Friday at 2pm => Scheduled
        Delete Sunday brunch planning => Delete "Sunday brunch planning" on Friday 12
        "#,
    )
    .await;
}

#[tokio::test]
async fn the_object_of_a_delete_is_read_whole() {
    converse(
        r#"
        Remove John from my meeting => did not understand
        Delete my meeting with John and An => found no event
        Delete my meeting with John and my lunch with Priya => - Delete "Lunch with Priya"
        Schedule a meeting with John on Friday at 2pm => Scheduled
        Delete my meeting with John => 2 match
        delete the Friday one => Delete "Meeting with John" on Friday 12
        Delete my meeting with John => 2 match
        the morning one => Delete "Meeting with John" on Thursday 11
        Delete my meeting with John => 2 match
        10 => Delete "Meeting with John" on Thursday 11
        "#,
    )
    .await;
}
