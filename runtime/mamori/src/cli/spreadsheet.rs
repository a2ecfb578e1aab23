//! CSV that a spreadsheet opens as it was meant: text as text, and numbers as numbers.

use std::fmt::Display;
use std::io::{self, Write};

use jiff::Timestamp;

use super::output::Times;

/// Without this mark, Excel reads the file in the machine's old code page and garbles Japanese.
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// What a formula can begin with. Japanese Excel takes the full-width signs too.
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// A spreadsheet rounds a number with more digits than this.
const EXACT_DIGITS: usize = 15;

pub enum Cell {
    Empty,
    /// Anything that a bot, a broker or a person wrote.
    Text(String),
    Number(String),
    /// A time, as the clock in the configured zone shows it.
    Time(Timestamp),
    /// The name of the configured zone at this time, such as `JST`.
    Zone(Timestamp),
}

impl Cell {
    pub fn text(text: Option<impl Display>) -> Self {
        text.map_or(Self::Empty, |text| Self::Text(text.to_string()))
    }

    pub fn number(number: Option<impl Into<mamori_core::Decimal>>) -> Self {
        number.map_or(Self::Empty, |number| Self::Number(number.into().to_string()))
    }

    pub fn flag(flag: bool) -> Self {
        Self::Text(if flag { "yes" } else { "no" }.to_owned())
    }

    fn written(self, times: &Times) -> String {
        let local = |time: Timestamp, format: &str| {
            time.to_zoned_datetime(times.0.clone()).strftime(format).to_string()
        };
        match self {
            Self::Empty => String::new(),
            Self::Text(text) => as_text(&text),
            Self::Number(number) => number,
            Self::Time(time) => local(time, "%F %T"),
            Self::Zone(time) => as_text(&local(time, "%Z")),
        }
    }
}

/// One line of text, with an apostrophe before it if a spreadsheet would run it or change it.
fn as_text(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    let start = text.trim_start();
    let is_number = start.starts_with(|c: char| c.is_ascii_digit()) && start.parse::<f64>().is_ok();
    let loses_digits = start.len() > EXACT_DIGITS
        || start.contains(['e', 'E'])
        || (start.starts_with('0') && start.len() > 1);
    match start.starts_with(FORMULA_SIGNS) || (is_number && loses_digits) {
        true => format!("'{text}"),
        false => text,
    }
}

pub struct Spreadsheet<'a, W> {
    output: W,
    times: &'a Times,
}

impl<'a, W: Write> Spreadsheet<'a, W> {
    /// Begins the file with its heading.
    pub fn new(mut output: W, columns: &[&str], times: &'a Times) -> io::Result<Self> {
        output.write_all(BYTE_ORDER_MARK.as_bytes())?;
        let mut sheet = Self { output, times };
        sheet.write([columns.iter().map(|name| Cell::text(Some(name))).collect()])?;
        Ok(sheet)
    }

    pub fn write(&mut self, rows: impl IntoIterator<Item = Vec<Cell>>) -> io::Result<()> {
        let mut lines = Vec::new();
        let mut csv =
            csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(&mut lines);
        for row in rows {
            csv.write_record(row.into_iter().map(|cell| cell.written(self.times)))?;
        }
        csv.flush()?;
        drop(csv);
        self.output.write_all(&lines)?;
        self.output.flush()
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    #[test]
    fn text_that_a_spreadsheet_would_run_or_change_is_marked_as_text() {
        let changed =
            ["=1+1", "+1", "-5", "@SUM(A1)", " =1", "＝1", "00700", "1E5", "1234567890123456"];
        for text in changed {
            assert_eq!(as_text(text), format!("'{text}"));
        }
        assert_eq!(as_text("\t=1\r\n=2"), "' =1  =2");
        for text in ["7203", "285A", "USD_JPY", "a=b", "買付余力が不足", "0", "inf", ""] {
            assert_eq!(as_text(text), text);
        }
    }

    #[test]
    fn a_file_has_the_mark_for_excel_local_times_and_negative_numbers() -> anyhow::Result<()> {
        let (mut file, times) = (Vec::new(), Times(TimeZone::get("Asia/Tokyo")?));
        let at = "2027-01-04T00:30:00.5Z".parse()?;
        let text = Cell::text(Some("余力, \"不足\""));
        let row = vec![Cell::Time(at), Cell::Zone(at), Cell::number(Some(-5)), text];
        Spreadsheet::new(&mut file, &["a", "b", "c", "d"], &times)?.write([row])?;
        let expected = "\u{feff}a,b,c,d\r\n2027-01-04 09:30:00,JST,-5,\"余力, \"\"不足\"\"\"\r\n";
        assert_eq!(String::from_utf8(file)?, expected);
        Ok(())
    }
}
