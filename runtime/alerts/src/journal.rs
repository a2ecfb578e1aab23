//! What people are told of the journal. One that flaps sends one pair of notices per `window`.

use std::time::Duration;

use mamori_core::notice::Topic;
use tokio::time::Instant;

use crate::moment::Moment;
use crate::settings::AlertSettings;

pub(crate) struct JournalAlerts {
    settle: Duration,
    window: Duration,
    /// The change that people have not heard of, and when they are to.
    untold: Option<(Instant, Topic)>,
    told_down: bool,
    is_failing: bool,
    /// No failure is told before this, because its return just was.
    hold: Instant,
    /// The failures since the last one that was told.
    failures: u32,
}

impl JournalAlerts {
    pub fn new(settings: &AlertSettings, now: Moment) -> Self {
        let AlertSettings { settle, window, .. } = *settings;
        let (untold, hold) = (None, now.steady);
        Self { settle, window, untold, told_down: false, is_failing: false, hold, failures: 0 }
    }

    pub fn reconfigure(&mut self, settings: &AlertSettings) {
        self.settle = settings.settle;
        self.window = settings.window;
    }

    pub fn is_failing(&self) -> bool {
        self.is_failing
    }

    pub fn failed(&mut self, error: String) {
        self.is_failing = true;
        self.failures = self.failures.saturating_add(1);
        self.untold = (!self.told_down).then_some((self.hold, Topic::JournalDown { error }));
    }

    pub fn works(&mut self, now: Moment) {
        self.is_failing = false;
        self.untold = match (self.told_down, self.failures) {
            (true, _) => Some((now.plus(self.settle), Topic::JournalBack)),
            (false, 0) => Some((now.steady, Topic::JournalBack)),
            (false, _) => None,
        };
    }

    pub fn wake_at(&self) -> Option<Instant> {
        self.untold.as_ref().map(|&(at, _)| at)
    }

    /// What is to be told by `due`, and how many failures were held back before it.
    pub fn take(&mut self, due: Instant, now: Moment) -> Option<(Topic, u32)> {
        let (_, topic) = self.untold.take_if(|(at, _)| *at <= due)?;
        self.told_down = topic != Topic::JournalBack;
        if self.told_down {
            return Some((topic, std::mem::take(&mut self.failures).saturating_sub(1)));
        }
        self.hold = now.plus(self.window);
        Some((topic, 0))
    }
}
