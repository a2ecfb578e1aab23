"""The calendars agree with exchange_calendars on every day and hour from 2022 to 2040."""

import subprocess

import exchange_calendars
import pytest

from conftest import ROOT

# The oracle has no Japanese equinox holidays after 2040.
FIRST, LAST = "2022-01-01", "2040-12-31"


def ours(exchange):
    # With `--workspace` the features, and so the build, are those of `cargo test --workspace`.
    subprocess.check_call(["cargo", "build", "--workspace", "--example", "calendar"], cwd=ROOT)
    command = [ROOT / "target/debug/examples/calendar", exchange, FIRST, LAST]
    output = subprocess.check_output(command, text=True)
    return {day: sessions for day, *sessions in map(str.split, output.splitlines())}


def theirs(code):
    calendar = exchange_calendars.get_calendar(code, start=FIRST, end=LAST)
    days = {}
    columns = ["open", "break_start", "break_end", "close"]
    for day, row in calendar.schedule[columns].iterrows():
        times = [f"{time.tz_convert(calendar.tz):%H:%M:%S}" for time in row.dropna()]
        sessions = zip(times[::2], times[1::2], strict=True)
        days[f"{day:%Y-%m-%d}"] = [f"{start}-{end}" for start, end in sessions]
    return days


@pytest.mark.parametrize(("exchange", "code"), [("jpx", "XTKS"), ("nyse", "XNYS")])
def test_every_session_matches(exchange, code):
    expected = theirs(code)
    assert len(expected) > 19 * 240
    assert ours(exchange) == expected
