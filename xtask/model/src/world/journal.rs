//! The daemon's calls to the store.

use std::sync::Arc;

use mamori_machine::orders::{Claimed, Event, RequestId, StoredOrder};
use mamori_model::{Hazard, Refusal};

use super::Run;
use super::driver::{Job, SECOND};

impl Run<'_> {
    pub fn claim(
        &mut self,
        daemon: usize,
        request: usize,
        order: Arc<StoredOrder>,
        yielding: Option<String>,
    ) {
        let id = RequestId(request as u64);
        if !self.world.reaches_store(daemon) || !self.world.daemons[daemon].opened {
            self.change_request(request, |it| it.claim.iter_mut().for_each(|claim| claim.1 = true));
            let refusal = Refusal::SafeState(Hazard::Journal);
            return self.handle(daemon, Event::Claimed(id, Claimed::Failed(refusal)));
        }
        let mut rows = self.world.store.changes(daemon);
        let claimed = self.world.store.claim(daemon, order, yielding.as_deref());
        if let Claimed::HeldBy(holder) = &claimed {
            rows.extend(self.with_first_of_wish(self.world.store.get(holder)));
        }
        self.announce_changes(daemon);
        self.handle(daemon, Event::Stored(rows));
        self.handle(daemon, Event::Claimed(id, claimed));
    }

    pub fn load(&mut self, daemon: usize, request: usize, key: Option<String>) {
        let mut hazard = Some(Hazard::Journal);
        if self.world.reaches_store(daemon) {
            let mut rows = self.world.store.changes(daemon);
            rows.extend(self.with_first_of_wish(key.and_then(|key| self.world.store.holder(&key))));
            self.handle(daemon, Event::Stored(rows));
            hazard = self.world.hazard(daemon);
        }
        self.handle(daemon, Event::Loaded(RequestId(request as u64), hazard));
    }

    fn with_first_of_wish(&self, row: Option<&StoredOrder>) -> Vec<StoredOrder> {
        let wish = row.map(StoredOrder::columns).filter(|it| it.wish != it.id);
        let first = wish.and_then(|columns| self.world.store.get(columns.wish));
        row.into_iter().chain(first).cloned().collect()
    }

    pub fn read_changes(&mut self, daemon: usize) {
        let rows = self.world.store.changes(daemon);
        self.handle(daemon, Event::Stored(rows));
    }

    pub fn save(&mut self, daemon: usize, order: Arc<StoredOrder>, expected: i64) {
        let unsaved = &mut self.world.daemons[daemon].unsaved;
        match unsaved.iter_mut().find(|(old, _)| old.columns().id == order.columns().id) {
            Some((old, _)) => *old = order,
            None => unsaved.push((order, expected)),
        }
    }

    pub fn write_behind(&mut self, daemon: usize) {
        let mut conflicts = Vec::new();
        for (ours, expected) in std::mem::take(&mut self.world.daemons[daemon].unsaved) {
            let theirs = self.world.store.swap(daemon, ours.clone(), expected);
            conflicts.extend(theirs.map(|theirs| (Box::new((*ours).clone()), Box::new(theirs))));
        }
        let crashed = self.world.crashed.is_some() && daemon == 0;
        for request in self.world.requests.iter_mut().flatten() {
            let same_run = request.daemon == daemon && (request.before.crashed || !crashed);
            request.unsaved &= !(same_run && conflicts.is_empty());
        }
        self.announce_changes(daemon);
        for (ours, theirs) in conflicts {
            self.handle(daemon, Event::Conflict { ours, theirs });
        }
    }

    /// The other daemon reads what this one wrote a second later, unless it has cause to before.
    fn announce_changes(&mut self, writer: usize) {
        let other = 1 - writer;
        let alive = self.world.daemons.get(other).is_some_and(|it| it.orders.is_some());
        let planned = self.world.tasks.iter().any(|it| it.daemon == other && it.job == Job::Sync);
        if alive && !planned && self.world.store.has_changes(other) {
            self.schedule(SECOND, other, Job::Sync);
        }
    }
}
