//! Moving a thread with its history: to JSON Lines and back, or to another id.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::open::{Segment, exists, exists_if_busy};
use super::{Opened, StoredThread};
use crate::error::error;
use crate::log::page::FORMAT;
use crate::log::{End, Image, Mail, Page, Record};
use crate::run::Halt;
use crate::storage::{Entry, Fence, Head, Rewrite};
use crate::{Error, Name, Storage, Timestamp};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Line {
    Thread {
        format: u8,
        id: Name,
    },
    Entry {
        sequence: u64,
        time: Timestamp,
        run: u64,
        records: Vec<Box<RawValue>>,
    },
    Mail {
        time: Timestamp,
        mail: Mail,
    },
    /// Tells a whole export from one that was cut short.
    End {
        entries: usize,
    },
}

impl StoredThread {
    /// The thread, its history and its inbox as JSON Lines, in the clear. Exports can be joined end to end.
    pub async fn export(&self) -> Result<String, Error> {
        self.named(async {
            // Mail that is consumed between the two reads would be in the export twice, or not at all.
            let (letters, (_, segments)) = loop {
                let before = self.storage()?.letters(&self.id).await?;
                let log = self.whole_log().await?;
                let after = self.storage()?.letters(&self.id).await?;
                if before.iter().map(|(id, _)| id).eq(after.iter().map(|(id, _)| id).take(before.len())) {
                    break (before, log);
                }
            };
            let mut lines = vec![Line::Thread { format: FORMAT, id: self.id.clone() }];
            for page in segments.iter().rev().flat_map(|segment| &segment.pages) {
                let records = page.records()?.collect::<Result<_, _>>()?;
                lines.push(Line::Entry { sequence: page.sequence, time: page.time, run: page.run, records });
            }
            let entries = lines.len() - 1;
            for (_, letter) in letters {
                lines.push(Line::Mail { time: letter.time, mail: letter.message()? });
            }
            lines.push(Line::End { entries });
            Ok(lines.iter().map(|line| serde_json::to_string(line).expect("a line is JSON") + "\n").collect())
        })
        .await
    }

    /// The present image, and the log's segments, newest first. Each is checked.
    pub(crate) async fn whole_log(&self) -> Result<(Image, Vec<Segment>), Error> {
        let (mut present, mut segments) = (None, Vec::new());
        let visit = |segment: Segment| {
            present.get_or_insert(segment.image()?);
            segments.push(segment);
            Ok(true)
        };
        self.walk_back(None, visit).await?;
        Ok((present.ok_or_else(super::unknown)?, segments))
    }

    /// Creates this thread from a book that starts where `history` ends, and then fills that history in behind it.
    ///
    /// The thread is whole from its first commit, so a crash can cost it only some history.
    pub(crate) async fn create(
        &self,
        opened: Opened,
        end: impl FnOnce(&Image) -> End,
        history: Vec<Segment>,
    ) -> Result<(), Error> {
        let (storage, first) = (self.storage()?, opened.head.sequence + 1);
        self.commit(opened, end).await.map_err(exists_if_busy)?;
        if history.is_empty() {
            return Ok(());
        }
        let mut expect = self.load(Some(first)).await?.ok_or_else(super::unknown)?.entries;
        for segment in history {
            let rewrite = Rewrite { expect, put: self.seal(segment.pages)?, drop_before: 0 };
            storage.call(|store| store.rewrite(&self.id, &rewrite)).await?;
            expect = rewrite.put.into_iter().take(1).map(|(entry, _)| entry).collect();
        }
        Ok(())
    }

    pub(super) fn seal(&self, pages: Vec<Page>) -> Result<Vec<(Entry, bool)>, Error> {
        let cipher = &self.storage()?.cipher;
        let seal = |page: Page| {
            let snapshot = page.starts_with_snapshot();
            page.seal(&self.id, cipher).map(|entry| (entry, snapshot))
        };
        pages.into_iter().map(seal).collect()
    }
}

/// One thread of an export, read and checked.
struct Parsed {
    id: Name,
    opened: Opened,
    history: Vec<Segment>,
}

impl Storage {
    /// Creates the threads in an [`export`](StoredThread::export), and returns their ids.
    ///
    /// It is for moving threads: they keep their ids, and so do their pauses, so stop using the originals. One that
    /// was running arrives due. All the text is checked, and no id may be taken, before anything is written.
    pub async fn import(&self, lines: &str) -> Result<Vec<String>, Error> {
        let threads = parse(lines)?;
        let mut ids = hashlink::LinkedHashSet::new();
        for Parsed { id, .. } in &threads {
            let thread = self.thread(id);
            if thread.named(thread.load(Some(0))).await?.is_some() || !ids.insert(id.to_string()) {
                return Err(exists().in_thread(id));
            }
        }
        for Parsed { id, opened, history } in threads {
            let thread = self.thread(id);
            let end = |image: &Image| crate::run::end_for(image, &Ok(Halt::Stopped));
            thread.named(thread.create(opened, end, history)).await?;
        }
        Ok(ids.into_iter().collect())
    }
}

fn parse(text: &str) -> Result<Vec<Parsed>, Error> {
    let invalid = |problem: &str| error!(InvalidInput, "this is not a whole export: {problem}");
    let mut lines = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter::<Line>();
    let mut next = || lines.next().transpose().map_err(|cause| invalid(&cause.to_string()));
    let mut threads = Vec::new();
    while let Some(line) = next()? {
        let Line::Thread { format, id } = line else { return Err(invalid("a thread's first line is missing")) };
        if format > FORMAT {
            return Err(error!(NewerFormat, "the export has format version {format}: upgrade Throughline"));
        }
        let (mut pages, mut letters) = (Vec::new(), Vec::new());
        loop {
            match next()? {
                Some(Line::Entry { sequence, time, run, records }) => pages.push(page(sequence, time, run, &records)),
                Some(Line::Mail { time, mail }) => letters.push((mail, time)),
                Some(Line::End { entries }) if entries == pages.len() => break,
                _ => return Err(invalid("lines are missing").in_thread(&id)),
            }
        }
        let (opened, history) = assemble(pages, letters).map_err(|error| error.in_thread(&id))?;
        threads.push(Parsed { id, opened, history });
    }
    if threads.is_empty() { Err(invalid("it is empty")) } else { Ok(threads) }
}

fn page(sequence: u64, time: Timestamp, run: u64, records: &[Box<RawValue>]) -> Page {
    let mut page = Page::blank();
    (page.sequence, page.time, page.run) = (sequence, time, run);
    records.iter().for_each(|record| page.push(record));
    page
}

fn assemble(pages: Vec<Page>, letters: Vec<(Mail, Timestamp)>) -> Result<(Opened, Vec<Segment>), Error> {
    let (mut history, mut image) = (Vec::<Segment>::new(), None);
    for page in pages {
        let follows = history.last().map_or(page.sequence > 0, |segment| segment.last + 1 == page.sequence);
        if !follows || page.sequence >= u64::from(u32::MAX) {
            return Err(error!(InvalidInput, "entry {} is out of place", page.sequence));
        }
        match history.last_mut().filter(|_| !page.starts_with_snapshot()) {
            Some(segment) => {
                segment.last = page.sequence;
                segment.pages.push(page);
            }
            None => history.push(Segment { last: page.sequence, pages: vec![page] }),
        }
    }
    history.reverse();
    for segment in &history {
        image.get_or_insert(segment.image()?);
    }
    let (Some(image), Some(newest)) = (image, history.first()) else {
        return Err(error!(InvalidInput, "it has no entries"));
    };
    let running = image.end.is_none();
    let mut opened = Opened::fresh(image, Head { sequence: newest.last, fence: Fence::default() });
    opened.book.write(if running { Record::Yield } else { Record::Ignore("an import".into()) })?;
    opened.take_idle(|book| book.take_mail(letters))?;
    Ok((opened, history))
}
