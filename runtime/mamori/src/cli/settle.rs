//! `mamori orders resolve` and `mamori orders release`, for one order or for all.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use mamori_gateway::wire::{JournalEntry, Resolve};
use serde::Serialize;

use super::client::{Client, escaped};
use super::order_text::details;
use super::output::{Output, Times, one_line};
use super::waiting::Waiting;

const RELEASED: &str = "Released: the bot's next order on this symbol and side is a new one.";
const DISMISSED: &str = "This exit is no longer listed. Nothing has changed at the broker.";

#[derive(Debug, clap::Args)]
pub struct Which {
    /// Its id in the journal, its Idempotency-Key, or the broker's id
    #[arg(required_unless_present = "all", conflicts_with_all = ["all", "broker", "yes"])]
    id: Option<String>,
    /// All that wait for it; they are listed, and you are asked first
    #[arg(long)]
    all: bool,
    /// With --all, only this broker's
    #[arg(long)]
    broker: Option<String>,
    /// With --all, do not ask
    #[arg(long)]
    yes: bool,
}

pub struct Settle<'a> {
    pub which: Which,
    pub client: &'a Client,
    pub times: &'a Times,
    pub out: Output,
}

impl Settle<'_> {
    pub async fn resolve(&self, word: &Resolve) -> Result<()> {
        if let Some(id) = &self.which.id {
            let entry: JournalEntry = self.client.post(&path(id, "resolve"), word).await?;
            self.out.show(&entry, || details(&entry, self.times));
            return Ok(());
        }
        let mut waiting = self.waiting().await?;
        waiting.orders.retain(|entry| matches!(&*entry.state, "unknown" | "lapsed"));
        waiting.exits.clear();
        let question = match word.placed {
            true => "Does the broker have every one of these?",
            false => "Does the broker have none of these? Their bots may then send them again.",
        };
        self.for_all(&waiting, question, "resolve", word).await
    }

    pub async fn release(&self) -> Result<()> {
        let mut waiting = self.waiting().await?;
        if let Some(id) = &self.which.id {
            return self.release_one(id, &waiting).await;
        }
        // An order that may be live is released only by its own id, which brings a warning.
        waiting.orders.retain(|entry| entry.state == "accepted");
        let question = "Have you seen to every one of these? A bot's retry is then a new order.";
        self.for_all(&waiting, question, "release", &()).await
    }

    async fn waiting(&self) -> Result<Waiting> {
        Waiting::read(self.client, self.which.broker.as_deref()).await
    }

    async fn release_one(&self, id: &str, before: &Waiting) -> Result<()> {
        let out = self.out;
        let entry: Option<JournalEntry> = self.client.post(&path(id, "release"), &()).await?;
        let Some(entry) = entry else {
            out.show(&(), || DISMISSED);
            return Ok(());
        };
        let was_listed = before.exits.iter().any(|(_, exit)| exit.id == entry.id);
        if was_listed {
            out.say(format!("{DISMISSED}\n"));
        }
        if !was_listed || before.orders.iter().any(|order| order.id == entry.id) {
            out.say(format!("{RELEASED}\n"));
        }
        if matches!(&*entry.state, "unknown" | "sending" | "lapsed") {
            eprintln!(
                "warning: this order is still unknown, and may be live. If it is, the bot's next \
                 order doubles it; look for it at the broker first.\n"
            );
        }
        out.show(&entry, || details(&entry, self.times));
        Ok(())
    }

    /// Acts on those that were listed, and on none that has come since.
    async fn for_all(
        &self,
        waiting: &Waiting,
        question: &str,
        verb: &str,
        body: &impl Serialize,
    ) -> Result<()> {
        let ids = waiting.ids();
        if !ids.is_empty() && !self.which.yes {
            self.out.say(waiting.describe(self.times));
            let can_ask = io::stdin().is_terminal() && !self.out.json;
            ensure!(can_ask, "nothing was changed; to {verb} all {}, add --yes", ids.len());
            eprint!("\n{question}\nType yes to {verb} all {}: ", ids.len());
            let mut answer = String::new();
            io::stdin().read_line(&mut answer)?;
            ensure!(answer.trim().eq_ignore_ascii_case("yes"), "nothing was changed");
        }
        let mut done = Vec::new();
        for id in &ids {
            match self.client.post::<Option<JournalEntry>>(&path(id, verb), body).await {
                Ok(_) => done.push(id),
                Err(error) => eprintln!("{}", one_line(format!("{id}: {error:#}"))),
            }
        }
        self.out.show(&done, || format!("{} {verb}d. Nothing went to the broker.", done.len()));
        ensure!(done.len() == ids.len(), "{} could not be {verb}d", ids.len() - done.len());
        Ok(())
    }
}

fn path(id: &str, verb: &str) -> String {
    format!("/v1/journal/{}/{verb}", escaped(id))
}
