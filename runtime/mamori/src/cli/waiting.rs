//! All that waits for a person: unresolved orders, and exits that have left a position open.

use anyhow::Result;
use mamori_core::status::OpenExit;
use mamori_gateway::wire::{JournalEntry, Status};

use super::client::{Client, escaped};
use super::output::Times;
use super::{order_text, positions};

pub struct Waiting {
    pub orders: Vec<JournalEntry>,
    /// Each with its broker's name.
    pub exits: Vec<(String, OpenExit)>,
    left_out: usize,
}

impl Waiting {
    /// Reads what waits at this broker, or else at all of them.
    pub async fn read(client: &Client, broker: Option<&str>) -> Result<Self> {
        let Status { unresolved: mut orders, brokers, .. } = client.get("/v1/status").await?;
        if let Some(broker) = broker.map(str::trim) {
            anyhow::ensure!(brokers.contains_key(broker), "there is no broker named {broker:?}");
        }
        let is_wanted = |name: &str| broker.is_none_or(|broker| broker.trim() == name);
        orders.retain(|entry| is_wanted(&entry.broker));
        let mut exits = Vec::new();
        for (name, status) in brokers.into_iter().filter(|(name, _)| is_wanted(name)) {
            exits.extend(status.open_exits.into_iter().map(|exit| (name.clone(), exit)));
        }
        Ok(Self { orders, exits, left_out: 0 })
    }

    fn len(&self) -> usize {
        self.orders.len() + self.exits.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn truncate(&mut self, most: usize) {
        self.left_out += self.len().saturating_sub(most);
        self.orders.truncate(most);
        self.exits.truncate(most - self.orders.len());
    }

    /// Each id once, although an order can be on both lists.
    pub fn ids(&self) -> Vec<&str> {
        let mut ids: Vec<_> = self.orders.iter().map(|entry| entry.id.as_str()).collect();
        for (_, exit) in &self.exits {
            if !ids.contains(&exit.id.as_str()) {
                ids.push(&exit.id);
            }
        }
        ids
    }

    /// All of them, as the journal has them.
    pub async fn entries(&self, client: &Client) -> Result<Vec<JournalEntry>> {
        let mut entries = self.orders.clone();
        for id in self.ids().into_iter().skip(entries.len()) {
            entries.push(client.get(&format!("/v1/journal/{}", escaped(id))).await?);
        }
        Ok(entries)
    }

    pub fn describe(&self, times: &Times) -> String {
        let exits = self.exits.iter().map(|(name, exit)| (name, std::slice::from_ref(exit)));
        let has_orders = !self.orders.is_empty() || self.exits.is_empty();
        let parts = [
            has_orders.then(|| order_text::unresolved(&self.orders, times)),
            positions::open_exits(exits, times),
            (self.left_out > 0).then(|| format!("And {} more.", self.left_out)),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }
}
