//! What commands print: text for people, or JSON.

use std::fmt::Display;
use std::io::Write;

use comfy_table::{Table, presets};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use mamori_core::config::redact;
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` as JSON, or else the text that `words` makes.
    pub fn show<T: Display>(self, value: &impl Serialize, words: impl FnOnce() -> T) {
        match self.json {
            true => self.line(serde_json::to_string_pretty(value).unwrap_or_default()),
            false => self.line(words()),
        }
    }

    /// Prints text, unless JSON was asked for.
    pub fn say(self, words: impl Display) {
        if !self.json {
            self.line(words);
        }
    }

    /// Prints a line in which no outside text can control the terminal. A reader that has gone, as
    /// `head` does, is no error.
    pub fn line(self, text: impl Display) {
        let text = redact(&text.to_string())
            .replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
        let _ = writeln!(std::io::stdout(), "{text}");
    }
}

/// Writes times with their weekday and zone.
pub struct Times(pub TimeZone);

impl Times {
    pub fn show(&self, time: Timestamp) -> String {
        Self::zoned(&time.to_zoned_datetime(self.0.clone()))
    }

    pub fn zoned(time: &ZonedDateTime) -> String {
        time.strftime("%a %F %T %Z").to_string()
    }
}

/// Outside text for a cell, where a line break would split the row.
pub fn one_line(text: impl AsRef<str>) -> String {
    text.as_ref().replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ")
}

/// Rows in columns, under `header` if there is one.
pub fn table<const N: usize>(
    header: Option<[&str; N]>,
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
