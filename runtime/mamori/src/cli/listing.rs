//! What `orders` and `incidents` share: `--since`, `--csv`, and printing a history a page at a
//! time.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::civil::DateTime;
use mamori_core::clock::before;
use mamori_core::config::parse_duration;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::client::{Client, escaped};
use super::output::{Output, Times};
use super::spreadsheet::{Cell, Spreadsheet};

/// How many rows are asked for, and held in memory, at a time.
const PAGE: usize = 1000;

#[derive(Debug, clap::Args)]
pub struct Listing {
    /// From this time on: a duration such as 30d, or a date such as 2027-01-01
    #[arg(long, value_name = "WHEN", value_parser = Since::parse)]
    pub since: Option<Since>,
    /// Write CSV for a spreadsheet, to a new FILE or else to the standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    pub csv: Option<PathBuf>,
    /// The most to list [default: all of them, with --since or --csv]
    #[arg(long, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    pub limit: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Since {
    Ago(Duration),
    /// In the configured zone.
    Local(DateTime),
    Exact(Timestamp),
}

impl Since {
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let time = text.parse().map(Self::Exact).or_else(|_| text.parse().map(Self::Local));
        time.or_else(|_| parse_duration(text).map(Self::Ago)).map_err(|_| {
            "write a duration such as 30d, a date such as 2027-01-01, or a time such as \
             2027-01-01T09:00"
                .to_owned()
        })
    }

    pub fn timestamp(self, times: &Times) -> Result<Timestamp> {
        Ok(match self {
            Self::Ago(duration) => before(Timestamp::now(), duration),
            Self::Local(time) => times.0.to_timestamp(time)?,
            Self::Exact(time) => time,
        })
    }
}

/// One row of a history.
pub trait Listed: Serialize + DeserializeOwned {
    /// The names of its [`Self::cells`].
    const COLUMNS: &[&str];

    /// The time and the id that the history is sorted by.
    fn sort_key(&self) -> (Timestamp, &str);

    fn cells(&self) -> Vec<Cell>;

    fn table(rows: &[Self], times: &Times) -> String;
}

/// Reads a history from the daemon, newest first.
struct Pages<'a> {
    client: &'a Client,
    /// The path and its query, which ends in `?` or `&`.
    path: String,
    /// The part of the query that picks the next page.
    cursor: String,
    left: usize,
}

impl Pages<'_> {
    /// The next rows. There are none at the end.
    async fn next<T: Listed>(&mut self) -> Result<Vec<T>> {
        let limit = self.left.min(PAGE);
        if limit == 0 {
            return Ok(Vec::new());
        }
        let path = format!("{}{}limit={limit}", self.path, self.cursor);
        let rows: Vec<T> = self.client.get(&path).await?;
        self.left = if rows.len() < limit { 0 } else { self.left - limit };
        if let Some((at, id)) = rows.last().map(T::sort_key) {
            self.cursor = format!("before={at}&before_id={}&", escaped(id));
        }
        Ok(rows)
    }
}

impl Listing {
    /// Whether it asks for a stretch of history, and not just for a look at the latest.
    pub fn is_history(&self) -> bool {
        self.since.is_some() || self.csv.is_some()
    }

    /// Prints every row at `path`, which ends in `?` or `&`. As text, it says `none` if there is
    /// none.
    pub async fn print<T: Listed>(
        &self,
        client: &Client,
        mut path: String,
        none: &str,
        times: &Times,
        out: Output,
    ) -> Result<()> {
        self.check_format(out)?;
        if let Some(since) = self.since {
            path += &format!("since={}&", since.timestamp(times)?);
        }
        let left = self.limit.unwrap_or(usize::MAX);
        let mut pages = Pages { client, path, cursor: String::new(), left };
        // A file is made only once the daemon has answered.
        let mut rows = pages.next::<T>().await?;
        let Some(file) = &self.csv else {
            return match out.json {
                true => print_json(rows, pages, out).await,
                false => print_tables(rows, pages, none, times, out).await,
            };
        };
        let output = open(file)?;
        let write = async {
            let mut sheet = Spreadsheet::new(output, T::COLUMNS, times)?;
            while !rows.is_empty() {
                sheet.write(rows.iter().map(T::cells))?;
                rows = pages.next().await.context("the CSV is incomplete")?;
            }
            anyhow::Ok(())
        };
        unless_reader_left(write.await)
    }

    pub fn check_format(&self, out: Output) -> Result<()> {
        anyhow::ensure!(!(out.json && self.csv.is_some()), "give --csv or --json, not both");
        Ok(())
    }
}

/// Writes rows that have all been read.
pub fn write_csv<T: Listed>(file: &Path, rows: &[T], times: &Times) -> Result<()> {
    let sheet = Spreadsheet::new(open(file)?, T::COLUMNS, times);
    let written = sheet.and_then(|mut sheet| sheet.write(rows.iter().map(T::cells)));
    unless_reader_left(written.map_err(Into::into))
}

/// A file is never replaced: an earlier export may hold rows that the journal no longer has.
fn open(file: &Path) -> Result<Box<dyn Write>> {
    if file.as_os_str() == "-" {
        return Ok(Box::new(io::stdout()));
    }
    let name = file.display();
    let opened = match file.metadata() {
        Ok(found) if found.is_file() => {
            anyhow::bail!("{name} exists already, and was left as it is; give another name")
        }
        // A pipe or a device holds nothing that could be lost.
        Ok(_) => File::options().write(true).open(file),
        Err(_) => File::create_new(file),
    };
    Ok(Box::new(opened.with_context(|| format!("cannot write {name}"))?))
}

/// A reader that has gone, as `head` does, is no error.
fn unless_reader_left(written: Result<()>) -> Result<()> {
    written.or_else(|error| match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(ErrorKind::BrokenPipe) => Ok(()),
        _ => Err(error),
    })
}

async fn print_tables<T: Listed>(
    mut rows: Vec<T>,
    mut pages: Pages<'_>,
    none: &str,
    times: &Times,
    out: Output,
) -> Result<()> {
    if rows.is_empty() {
        out.line(none);
    }
    while !rows.is_empty() {
        out.line(T::table(&rows, times));
        rows = pages.next().await?;
    }
    Ok(())
}

/// Prints one array, with a row on each line.
async fn print_json<T: Listed>(mut rows: Vec<T>, mut pages: Pages<'_>, out: Output) -> Result<()> {
    out.line("[");
    while !rows.is_empty() {
        let lines = rows.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        rows = pages.next().await?;
        let comma = if rows.is_empty() { "" } else { "," };
        out.line(format_args!("  {}{comma}", lines.join(",\n  ")));
    }
    out.line("]");
    Ok(())
}
