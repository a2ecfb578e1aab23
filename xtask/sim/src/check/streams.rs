//! What a bot that listens to orders is promised: each fill once and in order while its socket
//! stays open, and no entry in a long gap.

use std::time::Duration;

use super::Checker;
use super::evidence::seconds;
use crate::history::{Socket, Told};

const STREAMS: &str = "Streams";
/// By this time a new socket's subscription has reached the broker, or the socket has been closed.
const SUBSCRIBED_WITHIN: Duration = seconds(30);
/// A fill that has not come after this long never will.
const GIVEN_UP_AFTER: Duration = seconds(300);

impl Checker<'_> {
    pub(super) fn a_listener_hears_each_fill_or_is_paused(&mut self) {
        let history = self.history;
        let listening = &history.listening;
        listening.sockets.iter().for_each(|socket| self.each_fill_comes_once_and_in_order(socket));
        self.tally.count(STREAMS, "sockets of listeners", listening.sockets.len());
        self.tally.count(STREAMS, "entries tried in a long gap", listening.gap_entries.len());
        for entry in &listening.gap_entries {
            if !entry.was_refused {
                self.broken(5, entry.at, "a listener's entry went out in a long gap");
            }
            if entry.is_green {
                self.broken(3, entry.at, "the page was green above a failed feed");
            }
        }
        // The listener's own entries begin two minutes after the last fault.
        for attempt in history.attempts.iter().filter(|it| it.wish.is_none()) {
            if matches!(&attempt.told, Told::No(why) if why.contains("listens to")) {
                self.broken(5, attempt.span.to, "a listener's entries stayed paused");
            }
        }
    }

    fn each_fill_comes_once_and_in_order(&mut self, socket: &Socket) {
        let (history, at) = (self.history, socket.span.to);
        self.tally.count(STREAMS, "fills heard", socket.fills.len());
        let Some(heard) = Option::<Vec<u64>>::from_iter(socket.fills.iter().copied()) else {
            return self.broken(3, at, "a listener was told of a fill that never was");
        };
        let subscribed = history.awake_after(socket.span.from, SUBSCRIBED_WITHIN);
        for &(number, unlisted) in &history.listening.fills {
            let (filled, place) = (unlisted.from, heard.iter().position(|&it| it == number));
            let is_overtaken = heard[..place.unwrap_or(heard.len())].iter().any(|&it| it > number);
            let was_listening = subscribed <= filled || heard.iter().any(|&it| it < number);
            let is_overdue = history.awake_after(filled, GIVEN_UP_AFTER) <= socket.span.to;
            let what = match heard.iter().filter(|&&it| it == number).count() {
                0 if was_listening && (is_overtaken || is_overdue) => {
                    "never reached an open socket"
                }
                1 if is_overtaken => "came after a later one",
                0 | 1 => continue,
                _ => "came twice",
            };
            let hidden = unlisted.length();
            self.broken(8, filled, format_args!("fill {number} {what}; unlisted for {hidden:.1?}"));
        }
    }
}
