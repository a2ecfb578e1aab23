//! Who needs each of the 50 symbols on the app's list.

use std::sync::Arc;

use super::Slot;

pub const CAPACITY: usize = 50;
/// Slots are freed several at a time, so that a scan of the market costs few extra calls.
const FREED_AT_ONCE: usize = 10;
/// Bots that name themselves afresh on every run must not grow the list.
const MOST_OWNERS: usize = 64;

/// A service's name. All unnamed callers are `None`.
pub type Service = Option<Arc<str>>;

/// The list as last known, least recently read first.
#[derive(Default)]
pub struct List {
    entries: Vec<Entry>,
    /// Whether the app has told this process what is on it.
    seen: bool,
}

struct Entry {
    slot: Slot,
    /// The services that registered it.
    owners: Vec<Service>,
    /// It was there before this process, so a bot may have registered it.
    inherited: bool,
}

impl Entry {
    fn new(slot: Slot) -> Self {
        Self { slot, owners: Vec::new(), inherited: false }
    }

    fn is_only_read(&self) -> bool {
        self.owners.is_empty() && !self.inherited
    }

    /// A registration matters only for PUSH, so with nobody listening an inherited one can go.
    fn is_spare(&self, listening: bool) -> bool {
        self.owners.is_empty() && !(self.inherited && listening)
    }
}

impl List {
    /// Takes the app's word for what is on it, even where a service had registered more.
    pub fn reset(&mut self, listed: Vec<Slot>) {
        self.entries.retain(|entry| listed.contains(&entry.slot));
        self.learn(listed);
    }

    /// The same, but keeps registrations that the app has lost, so that they can be put back.
    pub fn learn(&mut self, listed: Vec<Slot>) {
        self.entries.retain(|entry| listed.contains(&entry.slot) || !entry.owners.is_empty());
        for slot in listed {
            if !self.has(&slot) {
                self.entries.insert(0, Entry { inherited: !self.seen, ..Entry::new(slot) });
            }
        }
        self.seen = true;
    }

    pub fn has(&self, slot: &Slot) -> bool {
        self.entries.iter().any(|entry| entry.slot == *slot)
    }

    /// Notes a read, which puts its symbol on the list if there is room.
    pub fn read(&mut self, slot: &Slot) {
        match self.entries.iter().position(|entry| entry.slot == *slot) {
            Some(place) => self.entries[place..].rotate_left(1),
            None if self.entries.len() < CAPACITY => self.entries.push(Entry::new(slot.clone())),
            None => {}
        }
    }

    /// Notes that `service` has registered those of `slots` that are on the list.
    pub fn claim(&mut self, service: &Service, slots: &[Slot]) {
        for entry in self.entries.iter_mut().filter(|entry| slots.contains(&entry.slot)) {
            entry.owners.retain(|owner| owner != service);
            entry.owners.insert(0, service.clone());
            entry.owners.truncate(MOST_OWNERS);
        }
    }

    /// Withdraws the claims of `service` on `slots`, or on all, and returns what nobody needs now.
    pub fn release(
        &mut self,
        service: &Service,
        slots: Option<&[Slot]>,
        listening: bool,
    ) -> Vec<Slot> {
        let meant = |entry: &&mut Entry| slots.is_none_or(|slots| slots.contains(&entry.slot));
        let release = |entry: &mut Entry| {
            let owned = entry.owners.extract_if(.., |owner| owner == service).count() > 0;
            // Whoever owns or names an inherited symbol is taken to be the one who registered it.
            entry.inherited &= !owned && slots.is_none();
            entry.is_spare(listening).then(|| entry.slot.clone())
        };
        self.entries.iter_mut().filter(meant).filter_map(release).collect()
    }

    /// How many slots too few there are for `wanted`.
    pub fn shortfall(&self, wanted: &[Slot]) -> usize {
        let new = wanted.iter().filter(|slot| !self.has(slot)).count();
        (self.entries.len() + new).saturating_sub(CAPACITY)
    }

    /// What to free so that `wanted` fits: nothing if that is not needed, or would not be enough.
    pub fn evictable(&self, wanted: &[Slot], listening: bool) -> Vec<Slot> {
        let shortfall = self.shortfall(wanted);
        let spare = |entry: &&Entry| entry.is_spare(listening) && !wanted.contains(&entry.slot);
        let (read, inherited): (Vec<_>, Vec<_>) =
            self.entries.iter().filter(spare).partition(|entry| entry.is_only_read());
        if shortfall == 0 || read.len() + inherited.len() < shortfall {
            return Vec::new();
        }
        let count = shortfall.max(read.len().min(FREED_AT_ONCE));
        read.into_iter().chain(inherited).take(count).map(|entry| entry.slot.clone()).collect()
    }

    pub fn all(&self) -> Vec<Slot> {
        self.slots(|_| true)
    }

    /// The symbols that some service has registered.
    pub fn registered(&self) -> Vec<Slot> {
        self.slots(|entry| !entry.owners.is_empty())
    }

    /// The list without what is there for others.
    pub fn seen_by(&self, service: &Service) -> Vec<Slot> {
        self.slots(|entry| entry.is_only_read() || entry.owners.contains(service))
    }

    fn slots(&self, keep: impl Fn(&&Entry) -> bool) -> Vec<Slot> {
        self.entries.iter().filter(keep).map(|entry| entry.slot.clone()).collect()
    }
}
