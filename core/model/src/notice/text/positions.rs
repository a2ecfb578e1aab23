//! The lines of an outage's notice that say what is at risk.

use super::{Wording, brief, clip};
use crate::StopCover;
use crate::notice::{Incident, PositionNote, PositionsNote};

/// The most characters of the positions that have their stops. The others are never cut here.
const COVERED_LIMIT: usize = 300;

impl Wording {
    pub(super) fn position_lines(&self, incident: &Incident) -> Vec<String> {
        if incident.failure.plain_api {
            return Vec::new();
        }
        if incident.positions.is_empty() {
            return vec![say!(self, "Positions: not known", "ポジション: 不明")];
        }
        let lines = |(broker, note): (&String, _)| self.positions_at(broker, note);
        incident.positions.iter().flat_map(lines).collect()
    }

    pub(super) fn positions_at(&self, broker: &str, note: &PositionsNote) -> Vec<String> {
        let (broker, at) = (brief(broker), self.time(note.at));
        let mut heading =
            say!(self, "Positions at {broker}, as of {at}", "{broker} のポジション（{at} 時点）");
        if note.orders_since {
            heading += &say!(self, " (orders have gone out since)", "（その後に発注あり）");
        }
        let Some(worst) = note.worst else {
            return vec![say!(self, "{heading}: none", "{heading}: なし")];
        };
        let mut lines = vec![format!("{heading}:")];
        let Some(held) = &note.held else {
            let label = self.stop_label(worst);
            let which = match worst {
                StopCover::Covered => say!(self, "all", "すべて"),
                _ => say!(self, "at least one", "1件以上"),
            };
            lines.push(say!(
                self,
                "• {label}: {which}. This broker's terms keep the list on your PC: see the status page.",
                "• {label}: {which}。証券会社の規約により一覧は通知できません。ステータスページで確認してください。",
            ));
            return lines;
        };
        for alike in held.chunk_by(|one, next| one.stop == next.stop) {
            let (stop, count) = (alike[0].stop, alike.len());
            let names: Vec<_> = alike.iter().map(|position| self.position(position)).collect();
            let names = self.list(&names);
            let limit = if stop == StopCover::Covered { COVERED_LIMIT } else { usize::MAX };
            let (label, names) = (self.stop_label(stop), clip(&names, limit, |_| 1));
            lines.push(say!(self, "• {label} ({count}): {names}", "• {label} {count}件: {names}"));
        }
        lines
    }

    fn position(&self, position: &PositionNote) -> String {
        let (symbol, size) = (brief(&position.symbol), position.quantity.abs().normalize());
        if position.quantity.is_sign_negative() {
            say!(self, "{symbol} short {size}", "{symbol} 売 {size}")
        } else {
            format!("{symbol} {size}")
        }
    }

    fn stop_label(&self, stop: StopCover) -> String {
        match stop {
            StopCover::None => say!(self, "⚠️ No stop at the broker", "⚠️ 証券会社側に逆指値なし"),
            StopCover::Partial => say!(self, "⚠️ A stop for only part", "⚠️ 逆指値は一部のみ"),
            StopCover::Unknown => say!(self, "Stop not known", "逆指値の有無は不明"),
            StopCover::Covered => say!(self, "With a stop at the broker", "証券会社側に逆指値あり"),
        }
    }

    /// What to do about the positions, unless none is known to need anything.
    pub(super) fn position_advice(&self, incident: &Incident) -> Option<String> {
        let notes = || incident.positions.values();
        if incident.failure.plain_api {
            None
        } else if notes().any(PositionsNote::lacks_a_stop) {
            Some(say!(
                self,
                "open the broker's own app, and watch the positions that may have no stop there. A stop kept only in a bot may not work now.",
                "逆指値のないポジションを証券会社のアプリで監視してください。ボット側だけの損切りは作動しないおそれがあります。",
            ))
        } else if notes().len() < incident.brokers.len() || notes().any(|note| note.orders_since) {
            Some(say!(
                self,
                "check in the broker's own app that every position has a stop there: one kept only in a bot may not work now.",
                "すべてのポジションに逆指値があるか、証券会社のアプリで確認してください。ボット側だけの損切りは作動しないおそれがあります。",
            ))
        } else if incident.trades.exits_failed > 0
            || incident.trades.orders_unknown > 0
            || incident.exits_waiting.is_some()
        {
            Some(say!(
                self,
                "check in the broker's own app what became of the orders that failed or are unknown.",
                "失敗した注文と結果不明の注文がどうなったか、証券会社のアプリで確認してください。",
            ))
        } else {
            None
        }
    }
}
