//! The callers: when they ask and leave, and what each has been told.

use mamori_machine::orders::{Event, RequestId, Write};
use mamori_model::{Accepted, CallError};

use super::driver::Job;
use super::request::{Circumstances, Request};
use super::{Run, Step, World};
use crate::broker::order_id;
use crate::scenario::Scenario;
use crate::time::{MARGIN, Millis, SEEN_GRACE, SILENCE};

/// How long a bot sleeps before a retry, if it does.
const RETRY_SLEEP: Millis = 1_000;

impl World {
    pub fn asked(&self) -> impl DoubleEndedIterator<Item = (usize, &Request)> {
        self.requests.iter().enumerate().filter_map(|(index, it)| Some((index, it.as_ref()?)))
    }

    pub fn request(&self, index: usize) -> Option<&Request> {
        self.requests.get(index)?.as_ref()
    }

    pub fn last_ask(&self) -> Millis {
        self.asked().next_back().map_or(0, |(_, request)| request.asked)
    }

    pub fn is_granted(&self, scenario: &Scenario, wish: u8) -> bool {
        self.asked().any(|(index, request)| request.heard && scenario.script[index].wish == wish)
    }

    /// The next request of the script that is still wanted.
    pub fn next_ask(&self, scenario: &Scenario) -> Option<usize> {
        let in_time =
            self.requests.is_empty() || self.now <= self.last_ask() + scenario.longest_gap;
        let wanted = |&index: &usize| !self.is_granted(scenario, scenario.script[index].wish);
        (self.requests.len()..scenario.script.len()).find(wanted).filter(|_| in_time)
    }

    pub fn add_bot_steps(&self, scenario: &Scenario, steps: &mut Vec<Step>) {
        let next = self.next_ask(scenario).map(|index| &scenario.script[index]);
        let mut waits = false;
        for (request, state) in self.asked().filter(|(_, state)| state.is_listening()) {
            let ask = &scenario.script[request];
            let retry = next.filter(|next| next.wish == ask.wish);
            waits |= retry.is_some();
            // Without a name or a key, or in other words, a retry beside it is another's request.
            let known = retry.is_some_and(|retry| {
                retry.is_like(ask) && (ask.service.is_some() || ask.shares_key(retry))
            });
            if self.faults_left > 0 {
                steps.push(Step::HangUp { request });
                if known && self.now > state.asked + SILENCE {
                    steps.push(Step::StopListening { request });
                }
            }
        }
        let Some(next) = next.filter(|_| !waits) else { return };
        if next.looks_first && self.looked.is_none() {
            let idle = self.asked().all(|(_, request)| !request.connected);
            steps.extend((idle && self.listed_orders() > 0).then_some(Step::Look));
        } else {
            let alive = self.daemons.iter().enumerate().filter(|(_, it)| it.orders.is_some());
            steps.extend(alive.map(|(daemon, _)| Step::Ask { daemon }));
        }
    }

    /// How many of the first orders the broker lists.
    fn listed_orders(&self) -> usize {
        self.broker.orders.iter().take_while(|order| order.is_listed(self.now)).count()
    }

    fn circumstances(&self, scenario: &Scenario, index: usize) -> Circumstances {
        let those = |wanted: &dyn Fn(usize, &Request) -> bool| {
            self.asked().filter(|&(index, it)| wanted(index, it)).map(|(index, _)| 1 << index).sum()
        };
        let granted = |index: usize| self.is_granted(scenario, scenario.script[index].wish);
        let filled = self.broker.orders.iter().enumerate().filter(|(_, order)| order.filled > 0);
        let leased = self.tasks.iter().any(|task| task.job == Job::TakeOver);
        Circumstances {
            connected: those(&|_, it| it.connected),
            owed: those(&|index, it| it.gave_up.is_some() && !granted(index)),
            unheard: those(&|_, it| it.left_open && it.answer.is_some()),
            heard: those(&|_, it| it.heard),
            filled: filled.map(|(index, _)| 1 << index).sum(),
            unreported: those(&|_, it| {
                (leased && it.daemon == 0) || !self.daemons[it.daemon].unsaved.is_empty()
            }),
            crashed: self.crashed.is_some(),
            first: self.first_order(scenario, index),
        }
    }
}

impl Run<'_> {
    pub fn change_request(&mut self, index: usize, change: impl FnOnce(&mut Request)) {
        if let Some(Some(request)) = self.world.requests.get_mut(index) {
            change(request);
        }
    }

    pub fn ask(&mut self, daemon: usize) {
        let Some(index) = self.world.next_ask(self.scenario) else { return };
        let (ask, asked) = (&self.scenario.script[index], self.world.now);
        let before = self.world.circumstances(self.scenario, index);
        self.world.requests.resize(index, None);
        let request = Request { daemon, asked, connected: true, before, ..Request::default() };
        self.world.requests.push(Some(request));
        self.mark(SILENCE + MARGIN);
        let write = Write {
            id: format!("r{index}-"),
            caller: ask.caller(),
            intent: ask.intent(self.scenario.broker),
            hazard: self.world.hazard(daemon),
            answer_within: None,
        };
        self.handle(daemon, Event::Request(RequestId(index as u64), Box::new(write)));
    }

    /// The bot of the next request is given the broker's list, through the first daemon.
    pub fn look(&mut self) {
        let Some(index) = self.world.next_ask(self.scenario) else { return };
        let listed = self.world.listed_orders();
        self.world.looked = Some((self.world.now, listed));
        self.mark(SEEN_GRACE + MARGIN);
        let orders = self.world.broker.orders.iter().take(listed).enumerate();
        let rows = orders.map(|(at, it)| format!("{} {:?} ", order_id(at), it.ticket.client_id));
        let service = self.scenario.script[index].caller().service;
        self.handle(0, Event::Shown(service, rows.collect::<String>().into()));
    }

    /// Makes an instant eventful, if a bot could then have something to ask.
    fn mark(&mut self, wait: Millis) {
        if self.world.requests.len() < self.scenario.script.len() {
            self.schedule(wait, 0, Job::Mark);
        }
    }

    pub fn hang_up(&mut self, index: usize) {
        let Some(daemon) = self.world.request(index).map(|request| request.daemon) else { return };
        self.world.faults_left -= 1;
        self.disconnect(index);
        self.handle(daemon, Event::HungUp(RequestId(index as u64)));
    }

    pub fn stop_listening(&mut self, index: usize) {
        let now = self.world.now;
        self.world.faults_left -= 1;
        self.change_request(index, |request| {
            request.left_open = true;
            request.gave_up = Some(now);
        });
    }

    /// A request ends without a success.
    pub fn disconnect(&mut self, index: usize) {
        let now = self.world.now;
        self.world.tasks.retain(|task| task.job != Job::Deliver(index));
        self.change_request(index, |request| {
            request.connected = false;
            request.gave_up.get_or_insert(now);
        });
        self.mark(RETRY_SLEEP);
    }

    pub fn answer(&mut self, daemon: usize, index: usize, result: &Result<Accepted, CallError>) {
        self.note_answer(index, result);
        let Ok(accepted) = result else { return self.disconnect(index) };
        self.check_success(index, accepted);
        let order = self.world.broker.index_of(&accepted.receipt);
        let now = self.world.now;
        self.change_request(index, |request| {
            request.answer = order;
            request.answered_at = Some(now);
        });
        self.schedule(0, daemon, Job::Deliver(index));
    }

    pub fn deliver(&mut self, daemon: usize, index: usize) {
        self.change_request(index, |request| {
            request.connected = false;
            request.heard = !request.left_open;
            request.unsaved = true;
        });
        self.world.eventful = true;
        self.handle(daemon, Event::Delivered(RequestId(index as u64)));
    }
}
