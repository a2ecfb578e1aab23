//! The calendars' rules, one case each. `checks/test_calendars.py` compares every day.

use jiff::ToSpan;
use jiff::civil::{Date, date, time};
use mamori_core::calendar::Exchange::{Jpx, Nyse};
use mamori_core::calendar::{Calendar, Calendars};
use mamori_core::config::Section;

#[test]
fn each_rule_opens_or_closes_its_day() {
    for (exchange, day, open, why) in [
        (Jpx, date(2027, 1, 4), true, "the first day of the year"),
        (Jpx, date(2025, 1, 3), false, "the new year break"),
        (Jpx, date(2027, 12, 31), false, "the year's end"),
        (Jpx, date(2027, 1, 11), false, "a second Monday"),
        (Jpx, date(2026, 3, 20), false, "the spring equinox"),
        (Jpx, date(2028, 9, 22), false, "an early autumn equinox"),
        (Jpx, date(2026, 5, 6), false, "in lieu of a Sunday, after two more holidays"),
        (Jpx, date(2026, 9, 22), false, "between two holidays"),
        (Jpx, date(2028, 5, 1), true, "a Saturday holiday gives nothing"),
        (Nyse, date(2027, 3, 26), false, "Good Friday"),
        (Nyse, date(2027, 5, 31), false, "the last of five Mondays"),
        (Nyse, date(2027, 5, 24), true, "the fourth of five Mondays"),
        (Nyse, date(2027, 7, 5), false, "a Sunday holiday moves forward"),
        (Nyse, date(2027, 12, 24), false, "a Saturday holiday moves back"),
        (Nyse, date(2027, 12, 31), true, "but not into the old year"),
        (Nyse, date(2025, 1, 9), false, "a day of mourning"),
    ] {
        assert_eq!(Calendar::new(exchange).is_trading_day(day), open, "{day}: {why}");
    }
}

#[test]
fn each_year_has_its_count_of_trading_days() {
    for (exchange, counts) in [(Jpx, [242, 244, 245]), (Nyse, [251, 251, 251])] {
        let calendar = Calendar::new(exchange);
        let count = |year| {
            let days = date(year, 1, 1).series(1.day()).take_while(|day| day.year() == year);
            days.filter(|&day| calendar.is_trading_day(day)).count()
        };
        assert_eq!([2026, 2027, 2028].map(count), counts, "{exchange:?}");
    }
}

#[test]
fn the_close_moves_on_half_days_and_with_tokyos_longer_afternoon() {
    for (exchange, day, close) in [
        (Jpx, date(2024, 11, 1), time(15, 0, 0, 0)),
        (Jpx, date(2024, 11, 5), time(15, 30, 0, 0)),
        (Nyse, date(2026, 11, 27), time(13, 0, 0, 0)),
        (Nyse, date(2026, 12, 24), time(13, 0, 0, 0)),
        (Nyse, date(2028, 7, 3), time(13, 0, 0, 0)),
        (Nyse, date(2026, 7, 2), time(16, 0, 0, 0)),
    ] {
        assert_eq!(Calendar::new(exchange).sessions(day).last().unwrap().end, close, "{day}");
    }
}

#[test]
fn hours_follow_the_exchanges_own_clock() {
    for (exchange, now, open) in [
        (Jpx, "2027-01-04T08:59:59+09", false),
        (Jpx, "2027-01-04T09:00:00+09", true),
        (Jpx, "2027-01-04T11:30:00+09", false),
        (Jpx, "2027-01-04T12:30:00+09", true),
        (Jpx, "2027-01-04T15:30:00+09", false),
        (Nyse, "2027-03-12T22:30:00+09", false),
        (Nyse, "2027-03-15T22:30:00+09", true),
        (Nyse, "2027-03-13T05:00:00+09", true),
        (Nyse, "2027-03-15T05:00:00+09", false),
    ] {
        assert_eq!(Calendar::new(exchange).is_open(now.parse().unwrap()), open, "{now}");
    }
}

#[test]
fn a_configured_closure_shuts_one_exchange() {
    let config = Section::from_toml("jpx = [2027-01-04, '2027-01-05']").unwrap();
    let calendars: Calendars = config.extract().unwrap();
    assert_eq!(calendars.get(Jpx).next_trading_day(date(2026, 12, 30)), date(2027, 1, 6));
    assert_eq!(calendars.get(Jpx).sessions(date(2027, 1, 4)), []);
    assert!(calendars.get(Nyse).is_trading_day(date(2027, 1, 4)));
}

#[test]
fn the_ends_of_time_are_no_trouble() {
    for calendar in [Jpx, Nyse].map(Calendar::new) {
        assert_eq!(calendar.next_trading_day(Date::MAX), Date::MAX);
        assert!(calendar.next_trading_day(Date::MIN) > Date::MIN);
    }
}
