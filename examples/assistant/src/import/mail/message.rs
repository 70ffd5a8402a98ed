//! One email as the mailbox stores it.

use jiff::Timestamp;
use mail_parser::{HeaderForm, Message, MessageParser, PartFlags};
use throughline::Result;

use super::date::Dated;
use super::text;
use crate::import::Reader;
use crate::import::item::{Item, Kind};
use crate::import::report::Note;
use crate::text::one_line;
use crate::tools::{MAX_TITLE_CHARS, mail};

const MAX_BODY_CHARS: usize = 200_000;
const MAX_PARTS: usize = 1000;

/// What the mail program knew. An email only ever moves down this list, whichever export is imported first.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Unknown,
    Unread,
    Read,
    Junk,
}

/// `None` for an email in spam or trash.
pub(super) fn item(bytes: &[u8], delivered: Option<Timestamp>, reader: &mut Reader) -> Result<Option<Item>> {
    let message = MessageParser::new().max_parts(MAX_PARTS).parse(bytes);
    let is_mail = |it: &Message| ["From", "To", "Subject", "Date"].into_iter().any(|name| it.headers().contains(name));
    let message = message.filter(is_mail).ok_or("it has no From, To, Subject or Date header")?;
    // The parser stops at its limits, and what it left unread would be lost without a word.
    let unread = [PartFlags::LIMIT_REACHED, PartFlags::HEADER_LIMIT];
    if message.parts().any(|part| unread.into_iter().any(|flag| part.flags().contains(flag))) {
        return Err(format!("it has over {MAX_PARTS} parts, parts nested over 64 deep, or over 1 MB of headers").into());
    }
    let state = state(&message);
    if state == State::Junk {
        reader.note(Note::Junk);
        return Ok(None);
    }
    let mut line = |text: &str, otherwise: &str| match one_line(text) {
        text if text.is_empty() => otherwise.to_owned(),
        text => reader.shortened(text, MAX_TITLE_CHARS),
    };
    let sender = line(&sender(&message), "(no sender)");
    let subject = line(message.subject().unwrap_or_default(), "(no subject)");
    let body = reader.shortened(body(&message), MAX_BODY_CHARS);
    if [&sender, &subject, &body].iter().any(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
        reader.note(Note::Garbled);
    }

    let dated = Dated::of(&message);
    let sent = dated.map(|it| it.instant);
    let sure = sent.filter(|_| dated.is_some_and(|it| it.has_zone)).or(delivered);
    let received_at = sure.unwrap_or_else(|| {
        reader.note(if sent.is_some() { Note::Zoneless } else { Note::Undated });
        sent.unwrap_or(reader.now.timestamp())
    });
    // Some senders use one id for many emails, so the id alone would lose those.
    let id = message.message_id().map_or_else(|| one_line(&format!("{sender} {body}")), str::to_owned);
    let identity = [&*id, &sent.unwrap_or_default().as_second().to_string(), &subject];
    let values = mail::values([&sender, &subject, &body], received_at.as_second(), state == State::Unread);
    Ok(Some(Item::new(Kind::Mail, &identity, (state as i64, 0), [(String::new(), Some(values))].into())))
}

fn sender(message: &Message) -> String {
    let Some(from) = message.from().or(message.sender()).and_then(|from| from.first()) else { return String::new() };
    match (from.name(), from.address()) {
        (Some(name), Some(address)) => format!("{name} <{address}>"),
        (name, address) => name.or(address).unwrap_or_default().into(),
    }
}

/// The text, and then the names of the attachments.
fn body(message: &Message) -> String {
    let pictures = message.text_body().filter(|part| !part.is_text() && !part.is_attachment());
    let names = pictures
        .chain(message.attachments())
        .filter_map(|part| part.attachment_name().or_else(|| part.nested()?.subject()));
    let pieces = texts(message).into_iter().chain(names.map(|name| format!("Attachment: {}", one_line(name))));
    // Postgres refuses a NUL.
    let pieces: Vec<_> = pieces.map(|text| text.replace("\r\n", "\n").replace('\0', "").trim().to_owned()).collect();
    pieces.join("\n").trim().into()
}

/// Every part of the text, since Apple Mail splits it around pictures.
fn texts(message: &Message) -> Vec<String> {
    let plain: Vec<_> = message.text_body().filter_map(text::of).collect();
    if plain.iter().any(|text| !text.trim().is_empty()) {
        return plain;
    }
    // Some senders leave the plain version blank, and the parser takes text of an odd type for an attachment.
    let unnamed = message.root().parts().filter(|part| part.attachment_name().is_none());
    unnamed.filter(|part| !part.is_content_type("text", "calendar")).filter_map(text::of).collect()
}

fn state(message: &Message) -> State {
    let header = |name: &'static str| {
        Some(
            message
                .headers()
                .all(name)
                .next()?
                .parse_as(HeaderForm::Text)
                .value()
                .as_text()
                .unwrap_or_default()
                .to_owned(),
        )
    };
    let of = |junk, unread| match (junk, unread) {
        (true, _) => State::Junk,
        (_, true) => State::Unread,
        _ => State::Read,
    };
    if let Some(labels) = header("X-Gmail-Labels") {
        // A label of the person's own is in quotes if it has a comma.
        let labels: String = labels.split('"').step_by(2).collect();
        let has = |wanted| labels.split(',').any(|label| label.trim().eq_ignore_ascii_case(wanted));
        return of(has("Spam") || has("Trash"), has("Unread"));
    }
    if let Some(flags) = header("X-Mozilla-Status").and_then(|hex| u16::from_str_radix(hex.trim(), 16).ok()) {
        let (read, expunged) = (0x1, 0x8);
        return of(flags & expunged != 0, flags & read == 0);
    }
    let deleted = header("X-Status").is_some_and(|flags| flags.contains('D'));
    match header("Status") {
        Some(flags) => of(deleted, !flags.contains('R')),
        None if deleted => State::Junk,
        None => State::Unknown,
    }
}
