//! `mamori orders`.

use anyhow::Result;
use mamori_core::Action;
use mamori_core::status::KnownBy;
use mamori_gateway::wire::{JournalEntry, Owed, Resolve, Status};

use super::client::{Client, escaped};
use super::output::{Output, Times, table};

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Orders {
    #[command(subcommand)]
    command: Option<Command>,
    /// Only those that wait for the search, for their bot or for a person
    #[arg(long, conflicts_with = "state")]
    unresolved: bool,
    /// Only those in this state: refused, rejected, failed, accepted, unknown, lapsed, ...
    #[arg(long)]
    state: Option<String>,
    /// Only this broker's
    #[arg(long)]
    broker: Option<String>,
    /// The most to list
    #[arg(long, default_value_t = 20)]
    limit: usize,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Show all that is known of one order
    Show {
        /// Its id in the journal, its Idempotency-Key, or the broker's id
        id: String,
    },
    /// Settle an unknown order, after looking at the broker; nothing is sent
    #[command(group = clap::ArgGroup::new("word").required(true))]
    Resolve {
        /// Its id in the journal, or its Idempotency-Key
        id: String,
        /// The broker has it
        #[arg(long, group = "word")]
        placed: bool,
        /// The broker does not have it
        #[arg(long, group = "word")]
        not_placed: bool,
        /// The broker's id for it
        #[arg(long, value_name = "ID", conflicts_with = "not_placed")]
        order_id: Option<String>,
    },
    /// Lift the block of an order whose bot never got the answer; nothing is sent or cancelled
    Release {
        /// Its id in the journal, its Idempotency-Key, or the broker's id
        id: String,
    },
}

impl Orders {
    pub async fn run(self, client: &Client, times: &Times, out: Output) -> Result<()> {
        let entry: JournalEntry = match self.command {
            None => return self.list(client, times, out).await,
            Some(Command::Show { id }) => {
                client.get(&format!("/v1/journal/{}", escaped(&id))).await?
            }
            Some(Command::Resolve { id, placed, order_id, .. }) => {
                client
                    .post(
                        &format!("/v1/journal/{}/resolve", escaped(&id)),
                        &Resolve { placed, order_id },
                    )
                    .await?
            }
            Some(Command::Release { id }) => {
                let entry =
                    client.post(&format!("/v1/journal/{}/release", escaped(&id)), &()).await?;
                out.say("Released: the bot's next order on this symbol and side is a new one.\n");
                entry
            }
        };
        out.show(&entry, || details(&entry, times));
        Ok(())
    }

    async fn list(self, client: &Client, times: &Times, out: Output) -> Result<()> {
        let mut path = format!("/v1/journal?limit={}", self.limit);
        for (name, value) in [("state", &self.state), ("broker", &self.broker)] {
            path.extend(value.iter().map(|value| format!("&{name}={}", escaped(value))));
        }
        let (status, latest) = tokio::try_join!(
            client.get::<Status>("/v1/status"),
            client.get::<Vec<JournalEntry>>(&path)
        )?;
        let mut waiting = status.unresolved;
        waiting.retain(|entry| {
            self.broker.as_ref().is_none_or(|broker| entry.broker == broker.trim())
        });
        if self.unresolved {
            out.show(&waiting, || unresolved(&waiting, times));
            return Ok(());
        }
        out.show(&latest, || {
            let latest =
                if latest.is_empty() { "No orders.".to_owned() } else { rows(&latest, times) };
            match waiting.is_empty() || self.state.is_some() {
                true => latest,
                false => format!("{}\n\nLatest:\n{latest}", unresolved(&waiting, times)),
            }
        });
        Ok(())
    }
}

pub fn unresolved(entries: &[JournalEntry], times: &Times) -> String {
    if entries.is_empty() {
        return "Nothing is unresolved.".to_owned();
    }
    let (placed, in_doubt): (Vec<_>, Vec<_>) =
        entries.iter().cloned().partition(|entry| entry.state == "accepted");
    let groups = [
        (
            in_doubt,
            "Unresolved; look at the broker, then `mamori orders resolve ID --placed` or `--not-placed`",
        ),
        (placed, "Placed, but the bot was not told; once it knows, `mamori orders release ID`"),
    ];
    let groups = groups.iter().filter(|(entries, _)| !entries.is_empty());
    let parts = groups.map(|(entries, how)| format!("{how}:\n{}", rows(entries, times)));
    parts.collect::<Vec<_>>().join("\n\n")
}

fn rows(entries: &[JournalEntry], times: &Times) -> String {
    let row = |entry: &JournalEntry| {
        let repeat = entry.repeat_of.as_ref().map(|id| format!("a retry of {id}"));
        let note = entry.reason.clone().or(repeat).or(entry.order_id.clone());
        let notes: Vec<_> = note.into_iter().chain(owed(entry, times)).collect();
        [
            entry.id.clone(),
            times.show(entry.at),
            entry.broker.clone(),
            entry.service.clone().unwrap_or_default(),
            describe(entry),
            entry.state.clone(),
            notes.join("\n"),
        ]
    };
    table(Some(["ID", "TIME", "BROKER", "SERVICE", "ORDER", "STATE", ""]), entries.iter().map(row))
}

/// Whom an order holds up while its caller lacks the outcome, and until when.
fn owed(entry: &JournalEntry, times: &Times) -> Option<String> {
    let Owed { until, blocks, whom, .. } = entry.owed.as_ref()?;
    let until = until.map_or("its outcome is known".to_owned(), |until| times.show(until));
    Some(if *blocks {
        format!("blocks other entries on this symbol and side from {whom}\nuntil {until}")
    } else {
        format!("blocks nothing, but answers the same order from {whom}\nuntil {until}")
    })
}

/// Such as `buy 10 AAPL at 190.5`.
fn describe(entry: &JournalEntry) -> String {
    let verb = match entry.action {
        Action::Place => entry.side.map_or("order".to_owned(), |side| side.to_string()),
        Action::Amend => "amend".to_owned(),
        Action::Cancel if entry.targets.is_empty() => "cancel all".to_owned(),
        Action::Cancel => "cancel".to_owned(),
        Action::Other => "other write".to_owned(),
    };
    let rest = [
        entry.quantity.map(|n| n.to_string()),
        entry.symbol.clone(),
        entry.price.map(|p| format!("at {p}")),
    ];
    let words =
        [verb].into_iter().chain(entry.targets.iter().cloned()).chain(rest.into_iter().flatten());
    words.collect::<Vec<_>>().join(" ")
}

fn details(entry: &JournalEntry, times: &Times) -> String {
    let known_by = entry.known_by.map(|known_by| match known_by {
        KnownBy::Reply => "the broker's reply",
        KnownBy::Search => "the search; the reply was lost",
        KnownBy::Hand => "a person's word",
    });
    let owed_since = entry
        .owed
        .as_ref()
        .map(|owed| format!("its caller has lacked the outcome since {}", times.show(owed.since)));
    let fields = [
        ("Id", Some(entry.id.clone())),
        (
            "Order",
            Some(format!(
                "{} ({})",
                describe(entry),
                if entry.exit { "an exit" } else { "an entry" }
            )),
        ),
        ("State", Some(format!("{} since {}", entry.state, times.show(entry.since)))),
        ("Why", entry.reason.clone()),
        ("Known by", known_by.map(str::to_owned)),
        ("Retry of", entry.repeat_of.clone()),
        ("Owed", owed_since),
        ("Meanwhile", owed(entry, times)),
        ("Broker", Some(entry.broker.clone())),
        ("Account", entry.account.clone()),
        ("Service", entry.service.clone()),
        ("Arrived", Some(times.show(entry.at))),
        ("Key", entry.key.clone()),
        ("Client id", entry.client_id.clone()),
        ("Broker's id", entry.order_id.clone()),
    ];
    table(None, fields.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?])))
}
