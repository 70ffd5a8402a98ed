//! Times, with a row for each thing that is done and a column for each size.

use std::time::{Duration, Instant};

use throughline::Result;

/// A cell is the median of as many tries as fit in this, and at least one.
const PATIENCE: Duration = Duration::from_millis(100);

pub(crate) struct Table<'a> {
    /// Only rows whose names have this text are timed.
    filter: &'a str,
    columns: Vec<&'a str>,
    rows: Vec<(String, Vec<String>)>,
}

impl<'a> Table<'a> {
    pub(crate) fn new(filter: &'a str) -> Self {
        Self { filter, columns: Vec::new(), rows: Vec::new() }
    }

    pub(crate) fn start_column(&mut self, name: &'a str) {
        self.columns.push(name);
    }

    pub(crate) async fn time(&mut self, row: &str, mut work: impl AsyncFnMut() -> Result<()>) -> Result<()> {
        self.measure(row, async || timed(work()).await).await
    }

    /// For work that has to prepare or tidy up, and so says how long the rest took.
    pub(crate) async fn measure(&mut self, row: &str, mut work: impl AsyncFnMut() -> Result<Duration>) -> Result<()> {
        if !row.contains(self.filter) {
            return Ok(());
        }
        let (began, mut times) = (Instant::now(), Vec::new());
        while times.is_empty() || (began.elapsed() < PATIENCE && times.len() < 31) {
            times.push(work().await?);
        }
        times.sort();
        self.note(row, times[(times.len() - 1) / 2]);
        Ok(())
    }

    /// For work that cannot be repeated.
    pub(crate) async fn once(&mut self, row: &str, work: impl Future<Output = Result<()>>) -> Result<()> {
        if row.contains(self.filter) {
            self.note(row, timed(work).await?);
        }
        Ok(())
    }

    fn note(&mut self, row: &str, time: Duration) {
        let cell = format!("{:.2}", time.as_secs_f64() * 1e3);
        match self.rows.iter_mut().find(|(name, _)| name == row) {
            Some((_, cells)) => cells.push(cell),
            None => self.rows.push((row.into(), vec![cell])),
        }
    }

    pub(crate) fn print(self, title: &str) {
        let head = (format!("{title}, in ms"), self.columns.into_iter().map(Into::into).collect());
        for (name, cells) in [head].iter().chain(&self.rows) {
            println!("{name:<64.64}{}", cells.iter().map(|cell| format!(" {cell:>12}")).collect::<String>());
        }
        println!();
    }
}

pub(crate) async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<Duration> {
    let began = Instant::now();
    work.await.map(|_| began.elapsed())
}
