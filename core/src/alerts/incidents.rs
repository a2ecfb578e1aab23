//! All live incidents: which one an event belongs to, and when several are really one.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::AlertSettings;
use super::documents::Kept;
use super::member::{Down, Member};
use super::moment::Moment;
use super::outage::Outage;
use crate::event::{Harm, Trouble};
use crate::notice::{Incident, Topic};
use crate::{Cause, Random};

/// How far the stored counts of an announced incident may lag.
const SAVE_WITHIN: Duration = Duration::from_secs(5);

/// An incident to store, and what to tell of it. They are stored together or not at all.
pub(super) type Change = (Kept, Option<Topic>);

pub(super) struct Incidents {
    settings: AlertSettings,
    random: Random,
    /// Oldest first. A broker is a member of one at most.
    outages: Vec<Outage>,
    /// Every broker that has spoken, and whether it is known to run on this machine.
    local: BTreeMap<String, bool>,
    /// Those that were cut short, until they are stored.
    ended: Vec<Kept>,
    save_at: Option<Instant>,
}

impl Incidents {
    pub fn new(settings: AlertSettings, random: Random) -> Self {
        let (outages, local, ended) = Default::default();
        Self { settings, random, outages, local, ended, save_at: None }
    }

    pub fn troubled(&mut self, broker: &str, trouble: &Trouble, now: Moment) {
        let down = Down::of(trouble);
        *self.local.entry(broker.to_owned()).or_default() |= down.failure.is_local();
        // Trouble of its own takes a broker out of an incident that it shares.
        if let Some(shared) = self.outage_of(broker, now)
            && shared.members.len() > 1
            && !down.may_be_cut_off()
        {
            shared.update(broker, None, now);
        }
        match self.outage_of(broker, now) {
            Some(outage) => outage.update(broker, Some(Member::Down(down)), now),
            None => {
                let id = self.random.id(now.wall);
                self.outages.push(Outage::begin(id, broker, down, &self.settings, now));
            }
        }
        self.merge_if_offline(now);
    }

    pub fn healthy(&mut self, broker: &str, untested: bool, now: Moment) {
        self.local.entry(broker.to_owned()).or_default();
        if let Some(outage) = self.outage_of(broker, now) {
            outage.update(broker, Some(Member::Up { untested }), now);
        }
    }

    pub fn affected(&mut self, broker: &str, service: Option<&str>, harm: Harm, now: Moment) {
        if let Some(outage) = self.outage_of(broker, now) {
            outage.affected(service, harm);
        }
    }

    /// Takes up an incident that an earlier run announced. If the store was slow to open, its
    /// brokers may have spoken already.
    pub fn restore(&mut self, kept: Kept, now: Moment) {
        let brokers = kept.incident.brokers.clone();
        let mut restored = Outage::restore(kept, &self.settings, now);
        for broker in &brokers {
            match self.outages.iter().position(|outage| outage.members.contains_key(broker)) {
                Some(at) if self.outages[at].was_ever_announced() => {
                    restored.update(broker, None, now);
                }
                Some(at) => restored.absorb(self.outages.remove(at), now),
                None if self.local.contains_key(broker) && restored.is_unheard(broker) => {
                    restored.update(broker, Some(Member::Up { untested: false }), now);
                }
                None => {}
            }
        }
        if restored.members.is_empty() {
            self.end(&restored, now);
        } else {
            self.outages.push(restored);
        }
    }

    /// When [`Self::advance`] next has work.
    pub fn wake_at(&self) -> Option<Instant> {
        let steps = self.outages.iter().filter_map(Outage::next);
        steps.map(|(at, _)| at).chain(self.save_at).min()
    }

    /// Takes every step that is due. `known` is the number of services.
    pub fn advance(&mut self, known: usize, now: Moment) -> Vec<Change> {
        let mut changes: Vec<Change> = self.ended.drain(..).map(|kept| (kept, None)).collect();
        let save = self.save_at.take_if(|at| *at <= now.steady).is_some();
        self.outages.retain_mut(|outage| {
            if save && outage.is_announced() {
                changes.push((outage.kept(known, now), None));
            }
            while let Some((_, step)) = outage.next().filter(|&(at, _)| at <= now.steady) {
                let topic = outage.take(step, known, now);
                changes.push((outage.kept(known, now), topic));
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

    /// Everything to store before the daemon stops.
    pub fn all_kept(&self, known: usize, now: Moment) -> Vec<Kept> {
        self.outages.iter().map(|outage| outage.kept(known, now)).collect()
    }

    /// The incident that a broker is in, to be changed and so in time stored.
    fn outage_of(&mut self, broker: &str, now: Moment) -> Option<&mut Outage> {
        let outage = self.outages.iter_mut().find(|outage| outage.members.contains_key(broker))?;
        if outage.is_announced() {
            self.save_at.get_or_insert(now.plus(SAVE_WITHIN));
        }
        Some(outage)
    }

    /// Makes one incident of those that began within `window` and that a dead network explains.
    fn merge_if_offline(&mut self, now: Moment) {
        let explained = |outage: &Outage| {
            now.since(outage.turned) <= self.settings.window
                && outage.failures().next().is_some()
                && outage.failures().all(Down::may_be_cut_off)
        };
        let peers: Vec<_> =
            (0..self.outages.len()).filter(|&i| explained(&self.outages[i])).collect();
        let no_route = |down: &Down| down.failure.cause == Cause::Offline;
        if !peers.iter().any(|&i| self.outages[i].failures().any(no_route))
            && !self.none_reachable()
        {
            return;
        }
        // One that has been announced is owed its own recovery notice, so it is never absorbed.
        let announced = peers.iter().find(|&&i| self.outages[i].is_announced());
        let Some(mut host) = announced.or(peers.first()).copied() else { return };
        for &peer in peers.iter().rev() {
            if peer == host || self.outages[peer].is_announced() {
                continue;
            }
            let absorbed = self.outages.remove(peer);
            host -= usize::from(peer < host);
            if absorbed.was_ever_announced() {
                self.end(&absorbed, now);
            }
            self.outages[host].absorb(absorbed, now);
        }
        self.outages[host].blame_the_machine();
    }

    /// Whether there are several remote brokers, and none takes a connection.
    fn none_reachable(&self) -> bool {
        let unreachable = |broker: &String| {
            let down = self.outages.iter().find_map(|outage| outage.members.get(broker)?.down());
            down.is_some_and(|down| down.failure.cause == Cause::Unreachable)
        };
        let mut remote = self.local.iter().filter(|&(_, &local)| !local).map(|(name, _)| name);
        remote.clone().count() > 1 && remote.all(unreachable)
    }

    fn end(&mut self, outage: &Outage, now: Moment) {
        self.ended.push(outage.kept(0, now));
        self.save_at = Some(now.steady);
    }
}
