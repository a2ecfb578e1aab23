//! Prints an exchange's sessions, one trading day a line, in its local time.
//!
//! ```sh
//! cargo run -p mamori-core --example calendar -- jpx 2027-01-01 2027-01-31
//! ```

use std::error::Error;
use std::io::Write;

use jiff::ToSpan;
use jiff::civil::Date;
use mamori_core::calendar::Calendar;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [exchange, first, last] = &arguments[..] else {
        return Err("usage: calendar jpx|nyse FIRST-DAY LAST-DAY".into());
    };
    let calendar = Calendar::new(serde_json::from_value(exchange.as_str().into())?);
    let (first, last): (Date, Date) = (first.parse()?, last.parse()?);

    let mut out = std::io::stdout().lock();
    let days = first.series(1.day()).take_while(|&day| day <= last);
    for day in days.filter(|&day| calendar.is_trading_day(day)) {
        write!(out, "{day}")?;
        for session in calendar.sessions(day) {
            write!(out, " {}-{}", session.start, session.end)?;
        }
        writeln!(out)?;
    }
    Ok(())
}
