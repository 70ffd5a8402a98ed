//! Stored values as a person reads them.

use std::collections::BTreeMap;

use comfy_table::{CellAlignment, presets};
use jiff::tz::TimeZone;
use serde_json::Value;
use throughline::Timestamp;
use throughline::nodes::printable;

/// How many characters of a value fit in a table.
const BRIEF: usize = 80;

/// Text on one line, so that it cannot pass for a row or a message of ours.
pub(crate) fn line(text: &str) -> String {
    printable(text).replace(['\n', '\u{2028}', '\u{2029}'], "\\n").replace('\t', "\\t")
}

/// The start of a text, marked if there is more.
pub(crate) fn brief(text: &str) -> String {
    text.char_indices().nth(BRIEF).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// A whole value, with each line behind a bar that marks it as stored text.
pub(crate) fn quoted(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| format!("{value:#}"), Into::into);
    text.lines().map(|text| format!("  │ {}\n", line(text))).collect()
}

/// In this machine's time zone.
pub(crate) fn time(time: Timestamp) -> String {
    let local = jiff::Timestamp::from_millisecond(time.as_millis()).map(|it| it.to_zoned_datetime(TimeZone::system()));
    local.map_or_else(|_| time.as_millis().to_string(), |it| it.strftime("%Y-%m-%d %H:%M:%S").to_string())
}

/// As in `1 thread` and `2 threads`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A node after those that lead to its graph.
pub(crate) fn qualified(subgraph: &[String], node: &str) -> String {
    subgraph.iter().map(String::as_str).chain([node]).collect::<Vec<_>>().join("/")
}

/// Each node once, since a fan-out may have thousands of tasks.
pub(crate) fn tally(nodes: &[String]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    nodes.iter().for_each(|node| *counts.entry(node).or_default() += 1);
    let name = |(node, count): (&String, _)| if count == 1 { node.clone() } else { format!("{node} ×{count}") };
    counts.into_iter().map(name).collect::<Vec<_>>().join(", ")
}

/// Columns in which every row is one line, whatever its cells hold.
pub(crate) struct Table(comfy_table::Table);

impl Table {
    pub(crate) fn new<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let mut table = Self::bare(rows);
        table.0.set_header(header);
        table
    }

    pub(crate) fn bare<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).add_rows(rows.into_iter().map(|row| row.map(|cell| line(&cell))));
        Self(table)
    }

    /// Aligns the columns from `first` on to the right.
    pub(crate) fn numbers_from(mut self, first: usize) -> Self {
        self.0.column_iter_mut().skip(first).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        self
    }

    pub(crate) fn text(mut self) -> String {
        self.0.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        self.0.trim_fmt() + "\n"
    }
}
