//! Folds stored entries into an image.

use std::ops::ControlFlow;

use super::{End, Image, Page, Record, Source, page};
use crate::error::error;
use crate::{Checkpoint, CheckpointId, CheckpointKind, Error, Timestamp, strings};

/// The image after entry `last`. `entries` starts at a snapshot.
pub(crate) fn image(entries: &[Page], last: u64) -> Result<Image, Error> {
    walk(entries, last, |_, _, _, _| ControlFlow::Continue(()))
}

/// The image at a checkpoint, and its time.
pub(crate) fn image_at(entries: &[Page], wanted: CheckpointId) -> Result<(Image, Timestamp), Error> {
    let mut found = None;
    let image = walk(entries, wanted.entry, |id, time, _, _| {
        found = (id == wanted).then_some(time);
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok((image, found.ok_or_else(|| unknown(wanted))?))
}

/// The image that a log starts from.
pub(crate) fn first_snapshot(entries: &[Page]) -> Result<Image, Error> {
    match entries.first().map(Page::message).transpose()? {
        Some(Record::Snapshot(image)) => Ok(*image),
        _ => Err(error!(Corrupt, "the log's first snapshot is missing")),
    }
}

pub(crate) fn unknown(id: CheckpointId) -> Error {
    error!(UnknownCheckpoint, "there is no checkpoint {id}")
}

/// Every checkpoint in `entries`, oldest first.
pub(crate) fn checkpoints(entries: &[Page], last: u64) -> Result<Vec<Checkpoint>, Error> {
    let mut found = Vec::new();
    walk(entries, last, |id, time, kind, image| {
        found.push(describe(id, time, kind, image));
        ControlFlow::Continue(())
    })?;
    Ok(found)
}

/// The ids of one entry's checkpoints, oldest first. It needs no image, and so no other entry.
pub(crate) fn ids(entry: &Page) -> Result<Vec<CheckpointId>, Error> {
    let id = |(id, record)| kind(&record).map(|_| id);
    records(entry)?.filter_map(|record| record.map(id).transpose()).collect()
}

pub(crate) fn describe(id: CheckpointId, time: Timestamp, kind: CheckpointKind, image: &Image) -> Checkpoint {
    let root = &image.root;
    let parent = image.parent.clone().filter(|_| kind == CheckpointKind::Branch);
    let ran = if kind == CheckpointKind::Step { strings(&root.ran) } else { Vec::new() };
    Checkpoint { id, time, kind, run: image.run, step: root.taken, ran, next: root.next(), parent }
}

fn walk(
    entries: &[Page],
    last: u64,
    mut at_checkpoint: impl FnMut(CheckpointId, Timestamp, CheckpointKind, &Image) -> ControlFlow<()>,
) -> Result<Image, Error> {
    check(entries, last)?;
    let mut image = Image::default();
    for entry in entries {
        for record in records(entry)? {
            let (id, record) = record?;
            if apply(&mut image, id, record)?.is_some_and(|kind| at_checkpoint(id, entry.time, kind, &image).is_break())
            {
                return Ok(image);
            }
        }
    }
    Ok(image)
}

/// Refuses entries that do not run without a gap from a snapshot to `last`.
pub(crate) fn check(entries: &[Page], last: u64) -> Result<(), Error> {
    let first = entries.first().map_or(last, |entry| entry.sequence);
    let present = |sequence: u64| entries.get((sequence - first) as usize).is_some_and(|e| e.sequence == sequence);
    if let Some(missing) = (first..=last).find(|&sequence| !present(sequence)) {
        return Err(error!(Corrupt, "entry {missing} of the log is missing"));
    }
    if !entries.first().is_some_and(Page::starts_with_snapshot) {
        return Err(error!(Corrupt, "the snapshot before entry {first} of the log is missing"));
    }
    Ok(())
}

/// An entry's records, each with the id that it would have as a checkpoint.
pub(crate) fn records(entry: &Page) -> Result<impl Iterator<Item = Result<(CheckpointId, Record), Error>>, Error> {
    // Positions do not count a snapshot, so one that pruning adds changes no checkpoint's id.
    let records = (usize::from(!entry.starts_with_snapshot())..).zip(entry.records()?);
    Ok(records.map(|(position, record)| Ok((CheckpointId { entry: entry.sequence, position }, record?))))
}

/// Applies a record, and says what kind of checkpoint it makes, if any.
pub(crate) fn apply(image: &mut Image, id: CheckpointId, record: Record) -> Result<Option<CheckpointKind>, Error> {
    let kind = kind(&record);
    image.apply(record).map(|()| kind).map_err(|cause| page::damaged(id.entry, cause))
}

fn kind(record: &Record) -> Option<CheckpointKind> {
    match record {
        Record::Step(step) if step.path.is_root() => Some(match step.source {
            Source::Tasks => CheckpointKind::Step,
            Source::Input => CheckpointKind::Input,
            Source::EditAs(_) => CheckpointKind::Edit,
            Source::Diversion => CheckpointKind::Diversion,
        }),
        Record::Edit { .. } => Some(CheckpointKind::Edit),
        Record::Branch(_) => Some(CheckpointKind::Branch),
        Record::End(End::Paused) => Some(CheckpointKind::Pause),
        _ => None,
    }
}
