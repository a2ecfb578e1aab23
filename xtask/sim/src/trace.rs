//! A run as a person reads it.

use std::fmt;

use mamori::Notice;

use crate::history::{Action, Arrival, At, Attempt, Booked, Effort, History, Socket};
use crate::market;
use crate::run::Run;

/// When, who, and what.
type Line = (At, &'static str, String);

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scenario = &self.scenario;
        write!(f, "{} daemons, replay_for {:?}", scenario.daemons, scenario.replay_for)?;
        writeln!(f, ", once_per_day {}", scenario.once_per_day)?;
        for (broker, profile) in scenario.brokers.iter().enumerate() {
            writeln!(f, "\n== {} ({})", market::name(broker), profile.plugin.kind)?;
            for (index, script) in scenario.scripts.iter().enumerate() {
                let case = &scenario.cases[script.case];
                if case.broker == broker {
                    let (symbol, held) = (case.symbol, script.held);
                    writeln!(f, "bot{index} holds {held} {symbol}: {:?}", script.habits)?;
                }
            }
            for (route, histories) in [("mamori", &self.mamori), ("direct", &self.direct)] {
                writeln!(f, "-- {route}")?;
                for (at, who, what) in lines(&histories[broker]) {
                    writeln!(f, "{route}{broker} {:9.3} {who:6} {what}", at.as_secs_f64())?;
                }
            }
        }
        Ok(())
    }
}

fn lines(history: &History) -> Vec<Line> {
    let mut lines = Vec::new();
    for (span, fault) in &history.faults {
        lines.push((span.from, "fault", format!("{fault:?} for {:.3?}", span.length())));
    }
    for effort in &history.efforts {
        let Effort { wish, script, goal, before, believed, .. } = effort;
        let Some(first) = history.attempts_of(*wish).next() else { continue };
        let what = format!("{goal:?}, with {} held and {believed} believed", before.held);
        let whose = format!("{} wish {wish} of bot{script}", first.symbol);
        lines.push((effort.span.from, "wish", format!("{whose}: {what}")));
    }
    for attempt in &history.attempts {
        let Attempt { daemon, key, client_id, action, span, told, .. } = attempt;
        let whose = whose(attempt);
        let marks = [key, client_id].into_iter().flatten().map(|mark| format!(", {mark}"));
        let how = format!("machine{daemon}{}", marks.collect::<String>());
        lines.push((span.from, "asks", format!("{whose}: {action} ({how})")));
        lines.extend(attempt.abandoned.map(|at| (at, "leaves", format!("{whose}: still open"))));
        lines.push((span.to, "told", format!("{whose}: {told:?}")));
    }
    let sender = |arrival: &Arrival| arrival.attempt.map(|it| whose(&history.attempts[it]) + ": ");
    for arrival in &history.arrivals {
        let mut what = sender(arrival).unwrap_or_default() + arrival.call.endpoint;
        if let Some(mishap) = arrival.fate.mishap {
            what += &format!(" meets {mishap:?}");
        }
        if let Some(landed) = arrival.landed {
            what += &format!(", lands at {landed:.3?}");
        }
        lines.push((arrival.at, "broker", what));
    }
    for order in &history.orders {
        let Booked { number, side, quantity, filled, status, listed, changed, .. } = order;
        let whose = sender(&history.arrivals[order.arrival]).unwrap_or_default();
        let fate = format!("listed at {listed:.3?}, {status:?} with {filled} at {changed:.3?}");
        lines.push((order.taken, "BOOKED", format!("{whose}#{number} {side} {quantity}, {fate}")));
    }
    for (at, notice) in &history.chat {
        let Notice { id, machine, topic, .. } = notice;
        let topic: String = format!("{topic:?}").chars().take(240).collect();
        let from = machine.as_ref().map(|it| format!(" of {it}")).unwrap_or_default();
        lines.push((*at, "chat", format!("{topic} (notice {id}{from})")));
    }
    for Socket { span, fills } in &history.listening.sockets {
        let fills = Vec::from_iter(fills.iter().flatten());
        lines.push((span.from, "socket", format!("open until {:.3?}, heard {fills:?}", span.to)));
    }
    let fills = history.listening.fills.iter().filter(|_| !history.listening.sockets.is_empty());
    lines.extend(
        fills.map(|(number, it)| (it.from, "fill", format!("{number}, listed at {:.3?}", it.to))),
    );
    lines.extend(history.job_runs.iter().map(|(at, due)| (*at, "job", format!("due {due}"))));
    lines.extend(history.log.iter().map(|(at, line)| (*at, "log", line.clone())));
    lines.sort_by_key(|&(at, who, _)| (at, !matches!(who, "wish" | "asks"), who == "told"));
    lines
}

fn whose(attempt: &Attempt) -> String {
    match attempt.wish {
        Some(wish) => format!("{} wish {wish}", attempt.symbol),
        None => attempt.symbol.to_owned(),
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = match self {
            Self::Order(order) => order,
            Self::Amend(id, order) => write!(f, "amend {id} to ").map(|()| order)?,
            Self::Cancel(id, order) => write!(f, "cancel {id}, ").map(|()| order)?,
            other => return write!(f, "{other:?}"),
        };
        write!(f, "{} {} {:?}", order.side, order.quantity, order.order_type)?;
        order.limit_price.or(order.stop_price).map_or(Ok(()), |price| write!(f, " {price}"))
    }
}
