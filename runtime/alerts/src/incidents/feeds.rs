//! A feed that fails with its broker is part of that outage, and gets no alert of its own.

use std::time::Duration;

use mamori_core::event::Trouble;

use super::Incidents;
use crate::moment::Moment;

/// How long a feed has to follow its broker back. A broker can keep a dead link's slot for 90 s.
const FOLLOWS_WITHIN: Duration = Duration::from_mins(2);

impl Incidents {
    /// Takes note of a broker's feeds that are down, and gives the troubles that have an incident.
    /// While the whole broker fails, those are only the ones that people have heard of already.
    pub(super) fn note_feeds<'a>(
        &mut self,
        broker: &str,
        mut feeds: Vec<&'a Trouble>,
        broker_fails: bool,
        now: Moment,
    ) -> Vec<&'a Trouble> {
        let find = |endpoint| self.outages.iter().find(|it| it.is_about(broker, endpoint));
        feeds.retain(|feed| {
            !broker_fails || find(feed.endpoint.as_deref()).is_some_and(|it| it.is_announced())
        });
        let follows_outage = find(None).is_some_and(|whole| {
            let was_long = whole.is_down() && now.since(whole.turned) >= self.settings.wait;
            was_long || whole.is_announced()
        });
        for feed in &feeds {
            self.note(broker, feed, now);
            let own = self.outage_of(broker, feed.endpoint.as_deref(), now);
            if let Some(own) = own.filter(|_| follows_outage) {
                own.hold_until(now.plus(FOLLOWS_WITHIN));
            }
        }
        feeds
    }
}
