//! Folds stored entries into an image.

use std::ops::ControlFlow;

use super::{End, Image, Record, Source, envelope};
use crate::error::error;
use crate::storage::Entry;
use crate::{Checkpoint, CheckpointId, CheckpointKind, Error, Timestamp, strings};

/// The image after entry `last`. `entries` starts at a snapshot.
pub(crate) fn image(entries: &[Entry], last: u64) -> Result<Image, Error> {
    walk(entries, last, |_, _, _, _| ControlFlow::Continue(()))
}

/// The image at a checkpoint.
pub(crate) fn image_at(entries: &[Entry], wanted: CheckpointId) -> Result<Image, Error> {
    let mut found = false;
    let image = walk(entries, wanted.entry, |id, _, _, _| {
        found = id == wanted;
        if found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    if found { Ok(image) } else { Err(unknown(wanted)) }
}

pub(crate) fn unknown(id: CheckpointId) -> Error {
    error!(UnknownCheckpoint, "there is no checkpoint {id}")
}

/// Every checkpoint in `entries`, oldest first.
pub(crate) fn checkpoints(entries: &[Entry], last: u64) -> Result<Vec<Checkpoint>, Error> {
    let mut found = Vec::new();
    walk(entries, last, |id, time, kind, image| {
        found.push(describe(id, time, kind, image));
        ControlFlow::Continue(())
    })?;
    Ok(found)
}

fn describe(id: CheckpointId, time: Timestamp, kind: CheckpointKind, image: &Image) -> Checkpoint {
    let root = &image.root;
    let parent = image.parent.clone().filter(|_| kind == CheckpointKind::Branch);
    let ran = if kind == CheckpointKind::Step { strings(&root.ran) } else { Vec::new() };
    Checkpoint { id, time, kind, run: image.run, step: root.taken, ran, next: root.next(), parent }
}

fn walk(
    entries: &[Entry],
    last: u64,
    mut at_checkpoint: impl FnMut(CheckpointId, Timestamp, CheckpointKind, &Image) -> ControlFlow<()>,
) -> Result<Image, Error> {
    let first = entries.first().map_or(last, |entry| entry.sequence);
    let present = |sequence: u64| entries.get((sequence - first) as usize).is_some_and(|e| e.sequence == sequence);
    if let Some(missing) = (first..=last).find(|&sequence| !present(sequence)) {
        return Err(error!(Corrupt, "entry {missing} of the log is missing"));
    }
    let mut image = Image::default();
    for entry in entries {
        let (time, records) = envelope::open(entry)?;
        for (position, record) in records.enumerate() {
            let record = record?;
            if entry.sequence == first && position == 0 && !matches!(record, Record::Snapshot(_)) {
                return Err(error!(Corrupt, "the snapshot before entry {first} of the log is missing"));
            }
            let kind = kind(&record);
            image.apply(record).map_err(|cause| envelope::damaged(entry.sequence, cause))?;
            let id = CheckpointId { entry: entry.sequence, position };
            if kind.is_some_and(|kind| at_checkpoint(id, time, kind, &image).is_break()) {
                return Ok(image);
            }
        }
    }
    Ok(image)
}

fn kind(record: &Record) -> Option<CheckpointKind> {
    match record {
        Record::Step(step) if step.path.is_root() => Some(match step.source {
            Source::Tasks => CheckpointKind::Step,
            Source::Input => CheckpointKind::Input,
            Source::EditAs(_) => CheckpointKind::Edit,
            Source::Rejection => CheckpointKind::Rejection,
        }),
        Record::Edit { .. } => Some(CheckpointKind::Edit),
        Record::Branch(_) => Some(CheckpointKind::Branch),
        Record::End(End::Paused) => Some(CheckpointKind::Pause),
        _ => None,
    }
}
