//! All live incidents: which one an event belongs to, and when several are really one.

mod feeds;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mamori_core::Cause;
use mamori_core::clock::{Random, between};
use mamori_core::event::{Harm, Trouble};
use mamori_core::notice::{Incident, Topic};
use tokio::time::Instant;

use crate::documents::StoredIncident;
use crate::lifecycle::{NOTICED_WITHIN, News};
use crate::local::LocalIncident;
use crate::member::{Down, Member};
use crate::moment::Moment;
use crate::outage::Outage;
use crate::positions::KnownPositions;
use crate::settings::AlertSettings;
use crate::unanswered::Unanswered;

/// How far the stored copy of an incident may lag.
const SAVE_WITHIN: Duration = Duration::from_secs(5);

/// An incident to store, and what to tell of it. They are stored together or not at all.
pub(crate) type Change = (StoredIncident, Option<Topic>);

pub(crate) struct Incidents {
    settings: AlertSettings,
    random: Random,
    /// This machine's name, if others share the store.
    machine: Option<String>,
    /// Oldest first. A broker is a member of one at most, and of one for each broken endpoint.
    outages: Vec<Outage>,
    /// Every broker that has spoken, and whether it is known to run on this machine.
    local: BTreeMap<String, bool>,
    /// Those that were cut short, until they are stored.
    ended: Vec<StoredIncident>,
    save_at: Option<Instant>,
    pub positions: KnownPositions,
    pub unanswered: Unanswered,
}

impl Incidents {
    pub fn new(settings: AlertSettings, random: Random, machine: Option<String>) -> Self {
        let (outages, local, ended, positions, unanswered) = Default::default();
        Self {
            settings,
            random,
            machine,
            outages,
            local,
            ended,
            save_at: None,
            positions,
            unanswered,
        }
    }

    pub fn reconfigure(&mut self, settings: &AlertSettings) {
        self.settings = settings.clone();
        self.outages.iter_mut().for_each(|outage| outage.settings = settings.clone());
    }

    /// Takes a broker that has left the config out of every incident, and ends those left empty.
    pub fn forget(&mut self, broker: &str, now: Moment) {
        self.local.remove(broker);
        self.positions.forget(broker);
        while let Some(at) = self.outages.iter().position(|it| it.members.contains_key(broker)) {
            self.outages[at].update(broker, None, now);
            if self.outages[at].members.is_empty() {
                self.remove(at, now);
            }
            self.save_at = Some(now.steady);
        }
    }

    pub fn troubled(&mut self, broker: &str, worst: &Trouble, now: Moment) {
        let is_isolated = |name| worst.others.iter().any(|one| one.endpoint.as_ref() == Some(name));
        // A lane that has only a broken endpoint's failure against it is no outage of its own.
        let lane = Some(worst).filter(|worst| !worst.suspect.as_ref().is_some_and(is_isolated));
        let (feeds, mut troubles): (Vec<_>, Vec<_>) =
            lane.into_iter().chain(&worst.others).partition(|one| one.doing.is_about_feeds());
        let broker_fails = troubles.iter().any(|one| one.endpoint.is_none());
        let feeds = self.note_feeds(broker, feeds, broker_fails, now);
        self.narrow_to_endpoint(broker, &troubles, now);
        troubles.iter().for_each(|trouble| self.note(broker, trouble, now));
        troubles.extend(feeds);
        let is_over =
            |outage: &Outage| troubles.iter().all(|one| one.endpoint != outage.record.endpoint);
        self.heal(broker, false, is_over, now);
        if worst.data_stays_local {
            self.positions.keep_local(broker);
        }
        *self.local.entry(broker.to_owned()).or_default() |= Down::of(worst).failure.is_local();
        self.merge_if_offline(now);
    }

    /// Failures that turn out to be one endpoint's were that endpoint's all along. If they were
    /// announced as the broker's, the same incident goes on, with no second alert and no recovery.
    fn narrow_to_endpoint(&mut self, broker: &str, troubles: &[&Trouble], now: Moment) {
        let endpoints: Option<Vec<_>> = troubles.iter().map(|one| one.endpoint.as_ref()).collect();
        let is_new = |endpoint: &&String| {
            !self.outages.iter().any(|outage| outage.is_about(broker, Some(endpoint)))
        };
        let Some(endpoint) = endpoints.into_iter().flatten().find(is_new) else { return };
        let Some(whole) = self.outage_of(broker, None, now) else { return };
        let is_untold = whole.is_down() && !whole.was_ever_announced();
        if whole.members.len() == 1 && (is_untold || whole.suspect.as_ref() == Some(endpoint)) {
            whole.narrow_to(endpoint);
        }
    }

    fn note(&mut self, broker: &str, trouble: &Trouble, now: Moment) {
        let (down, endpoint) = (Down::of(trouble), trouble.endpoint.as_deref());
        // Trouble of its own takes a broker out of an incident that it shares.
        if let Some(shared) = self.outage_of(broker, endpoint, now)
            && shared.members.len() > 1
            && !down.may_be_cut_off()
        {
            shared.update(broker, None, now);
        }
        if let Some(outage) = self.outage_of(broker, endpoint, now) {
            outage.suspect.take_if(|suspect| trouble.suspect.as_ref() != Some(suspect));
            return outage.update(broker, Some(Member::Down(down)), now);
        }
        let mut outage = Outage::begin(self.random.id(now.wall), broker, down, &self.settings, now);
        outage.record.endpoint.clone_from(&trouble.endpoint);
        outage.record.machines.extend(self.machine.clone());
        outage.broke = self.local.contains_key(broker).then_some(now);
        outage.suspect.clone_from(&trouble.suspect);
        if endpoint.is_none() {
            let own = self.outages.iter().filter(|it| it.members.contains_key(broker));
            own.filter_map(|it| it.broker_quiet_until).for_each(|until| outage.hold_until(until));
        }
        self.outages.push(outage);
        self.save_at.get_or_insert(now.plus(SAVE_WITHIN));
    }

    pub fn healthy(&mut self, broker: &str, untested: bool, now: Moment) {
        self.local.entry(broker.to_owned()).or_default();
        self.heal(broker, untested, |_| true, now);
    }

    fn heal(&mut self, broker: &str, untested: bool, of: impl Fn(&Outage) -> bool, now: Moment) {
        for outage in self.outages.iter_mut().filter(|outage| of(outage)) {
            if outage.members.get(broker).is_some_and(|member| !member.is_up()) {
                // A restart forgets a broken endpoint, which does not mend it.
                let forgotten = outage.record.endpoint.is_some() && outage.is_unheard(broker);
                outage.update(broker, Some(Member::Up { untested: untested || forgotten }), now);
                self.save_at.get_or_insert(now.plus(SAVE_WITHIN));
            }
        }
    }

    /// Counts the harm towards what is down, and the whole broker before an endpoint.
    pub fn affected(&mut self, broker: &str, service: Option<&str>, harm: Harm, now: Moment) {
        let own = self.outages.iter().filter(|outage| outage.members.contains_key(broker));
        let likeliest = own.max_by_key(|one| (one.is_down(), one.record.endpoint.is_none()));
        let endpoint = likeliest.and_then(|outage| outage.record.endpoint.clone());
        if let Some(outage) = self.outage_of(broker, endpoint.as_deref(), now) {
            outage.affected(service, harm);
        }
    }

    /// Takes up an incident that an earlier run left open. If the store was slow to open, its
    /// brokers may have spoken already.
    pub fn restore(&mut self, stored: StoredIncident, now: Moment) {
        // One that was never told, and is long past, says nothing of the broker now.
        if stored.told_at.is_none() && between(stored.saved_at, now.wall) > self.settings.horizon()
        {
            return self.end(stored.incident, now);
        }
        let Incident { brokers, endpoint, .. } = stored.incident.clone();
        let mut restored = Outage::restore(stored, &self.settings, now);
        restored.record.machines = self.machine.iter().cloned().collect();
        for broker in &brokers {
            let same = |outage: &Outage| outage.is_about(broker, endpoint.as_deref());
            match self.outages.iter().position(same) {
                Some(at) if self.outages[at].was_ever_announced() => {
                    restored.update(broker, None, now);
                }
                Some(at) => {
                    let absorbed = self.remove(at, now);
                    restored.absorb(absorbed, now);
                }
                None if self.local.contains_key(broker) && restored.is_unheard(broker) => {
                    restored.update(broker, Some(Member::Up { untested: endpoint.is_some() }), now);
                }
                None => {}
            }
        }
        if restored.members.is_empty() {
            self.end(restored.snapshot(0, now), now);
        } else {
            self.outages.push(restored);
            self.save_at.get_or_insert(now.plus(SAVE_WITHIN));
        }
    }

    /// When [`Self::advance`] next has work.
    pub fn wake_at(&self) -> Option<Instant> {
        let steps = self.outages.iter().filter_map(Outage::next);
        steps.map(|(at, _)| at).chain(self.save_at).min()
    }

    /// Takes every step that is due. `known` is the number of services.
    pub fn advance(&mut self, known: usize, now: Moment) -> Vec<Change> {
        let mut changes: Vec<Change> = self.ended.drain(..).map(|stored| (stored, None)).collect();
        let save = self.save_at.take_if(|at| *at <= now.steady).is_some();
        self.outages.retain_mut(|outage| {
            if save && (outage.is_down() || outage.stored_open) {
                changes.push((outage.save(known, now), None));
            }
            while let Some((_, step)) = outage.next().filter(|&(at, _)| at <= now.steady) {
                let topic = outage.take(step, known, now).map(|(news, mut incident)| {
                    if news != News::Recovered {
                        self.positions.add_to(&mut incident);
                        self.unanswered.add_to(&mut incident, now);
                    }
                    news.about(incident)
                });
                changes.push((outage.save(known, now), topic));
                if outage.members.is_empty() {
                    return false;
                }
            }
            true
        });
        changes
    }

    pub fn live(&self, known: usize, now: Moment) -> Vec<Incident> {
        self.outages.iter().map(|outage| outage.snapshot(known, now)).collect()
    }

    pub fn local_incidents(&self, known: usize, now: Moment) -> Vec<LocalIncident> {
        let announced = self.outages.iter().filter_map(|outage| outage.for_cluster(known, now));
        let mut announced: Vec<_> = announced.collect();
        for LocalIncident { incident, .. } in &mut announced {
            self.positions.add_to(incident);
            self.unanswered.add_to(incident, now);
        }
        announced
    }

    /// The brokers of each incident that this one is in, be it only a blip.
    pub fn affecting(&self, broker: &str) -> BTreeSet<String> {
        let own = self.outages.iter().filter(|outage| outage.members.contains_key(broker));
        own.flat_map(|outage| outage.members.keys().cloned()).collect()
    }

    /// A broker that is failing outside its maintenance, and for choice one that fails as a whole.
    pub fn broker_down(&self) -> Option<String> {
        let down = self.outages.iter().filter(|outage| outage.is_unexpected());
        down.min_by_key(|outage| outage.record.endpoint.is_some())?.members.keys().next().cloned()
    }

    /// The broker has accepted an order, so more than mamori's checks vouch for its recovery.
    pub fn accepted(&mut self, broker: &str) {
        let whole = self.outages.iter_mut().filter(|outage| outage.is_about(broker, None));
        whole.for_each(|outage| outage.mark_tested(broker));
    }

    /// Says when there is room for one more message about some brokers.
    pub fn set_room(&mut self, room_at: impl Fn(&BTreeSet<String>) -> Instant) {
        self.outages.iter_mut().for_each(|outage| outage.room_at = room_at(&outage.record.brokers));
    }

    /// Says whether the store works, and which incidents it has as they stand.
    pub fn set_store(&mut self, works: bool, is_written: impl Fn(&str) -> bool) {
        for outage in &mut self.outages {
            outage.set_store(works, is_written(&outage.record.id));
        }
    }

    /// The brokers that have spoken.
    pub fn brokers(&self) -> BTreeSet<String> {
        self.local.keys().cloned().collect()
    }

    /// The brokers and endpoints that have not been healthy for `settle`.
    pub fn failing(&self, now: Moment) -> BTreeSet<(String, Option<String>)> {
        let unsettled =
            |one: &&Outage| one.is_down() || now.since(one.turned) < self.settings.settle;
        let subjects = |outage: &Outage| -> Vec<_> {
            let endpoint = &outage.record.endpoint;
            outage.members.keys().map(|broker| (broker.clone(), endpoint.clone())).collect()
        };
        self.outages.iter().filter(unsettled).flat_map(subjects).collect()
    }

    /// Everything to store before the daemon stops.
    pub fn save_all(&mut self, known: usize, now: Moment) -> Vec<StoredIncident> {
        self.outages.iter_mut().map(|outage| outage.save(known, now)).collect()
    }

    /// The incident that a broker is in, to be changed and so in time stored.
    fn outage_of(
        &mut self,
        broker: &str,
        endpoint: Option<&str>,
        now: Moment,
    ) -> Option<&mut Outage> {
        let outage = self.outages.iter_mut().find(|outage| outage.is_about(broker, endpoint))?;
        self.save_at.get_or_insert(now.plus(SAVE_WITHIN));
        Some(outage)
    }

    /// Makes one incident of those that began within `window` and that a dead network explains.
    fn merge_if_offline(&mut self, now: Moment) {
        let explained = |outage: &Outage| {
            now.since(outage.turned) <= self.settings.window
                && outage.record.endpoint.is_none()
                && outage.failures().next().is_some()
                && outage.failures().all(Down::may_be_cut_off)
        };
        let peers: Vec<_> =
            (0..self.outages.len()).filter(|&i| explained(&self.outages[i])).collect();
        let no_route = |down: &Down| down.failure.cause == Cause::Offline;
        if !peers.iter().any(|&i| self.outages[i].failures().any(no_route))
            && !self.none_reachable()
        {
            return self.hold_later_alerts(&peers);
        }
        // One that has been announced is owed its own recovery notice, so it is never absorbed.
        let announced = peers.iter().find(|&&i| self.outages[i].is_announced());
        let Some(mut host) = announced.or(peers.first()).copied() else { return };
        for &peer in peers.iter().rev() {
            if peer == host || self.outages[peer].is_announced() {
                continue;
            }
            self.outages[peer].mark_offline();
            let absorbed = self.remove(peer, now);
            host -= usize::from(peer < host);
            self.outages[host].absorb(absorbed, now);
        }
        self.outages[host].mark_offline();
    }

    /// If several remote brokers take no connection, the idle ones may be cut off too and not know
    /// it yet. So only the first is announced until they would.
    fn hold_later_alerts(&mut self, peers: &[usize]) {
        let unreachable = |down: &Down| down.failure.cause == Cause::Unreachable;
        let mut until = None;
        for &peer in peers {
            let outage = &mut self.outages[peer];
            match until {
                _ if !outage.failures().any(unreachable) => {}
                None => until = Some(outage.turned.plus(NOTICED_WITHIN)),
                Some(until) => outage.hold_until(until),
            }
        }
    }

    /// Whether there are several remote brokers, and none takes a connection.
    fn none_reachable(&self) -> bool {
        let unreachable = |broker: &String| {
            let whole = self.outages.iter().find(|outage| outage.is_about(broker, None));
            let down = whole.and_then(|outage| outage.members.get(broker)?.down());
            down.is_some_and(|down| down.failure.cause == Cause::Unreachable)
        };
        let mut remote = self.local.iter().filter(|&(_, &local)| !local).map(|(name, _)| name);
        remote.clone().count() > 1 && remote.all(unreachable)
    }

    /// Takes out an incident that is to be part of another, and closes any row that it has.
    fn remove(&mut self, at: usize, now: Moment) -> Outage {
        let outage = self.outages.remove(at);
        if outage.stored_open || outage.was_ever_announced() {
            self.end(outage.snapshot(0, now), now);
        }
        outage
    }

    fn end(&mut self, incident: Incident, now: Moment) {
        self.ended.push(StoredIncident::closed(incident, now.wall));
        self.save_at = Some(now.steady);
    }
}
