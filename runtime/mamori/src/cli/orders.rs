//! `mamori orders`.

use anyhow::Result;
use mamori_gateway::wire::{JournalEntry, Resolve};

use super::client::{Client, escaped};
use super::listing::{Listing, write_csv};
use super::order_text::details;
use super::output::{Output, Times};
use super::settle::{Settle, Which};
use super::waiting::Waiting;

/// How many are listed for a look at the latest.
const LATEST: usize = 20;

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Orders {
    #[command(subcommand)]
    command: Option<Command>,
    /// Only those that wait for the search, for their bot or for a person, with exits that left a position open
    #[arg(long, conflicts_with_all = ["state", "since"])]
    unresolved: bool,
    /// Only those in these states, with commas between: refused, rejected, failed, accepted, unknown, lapsed, ...
    #[arg(long)]
    state: Option<String>,
    /// Only this broker's
    #[arg(long)]
    broker: Option<String>,
    #[command(flatten)]
    listing: Listing,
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
        #[command(flatten)]
        which: Which,
        /// The broker has it
        #[arg(long, group = "word")]
        placed: bool,
        /// The broker does not have it
        #[arg(long, group = "word")]
        not_placed: bool,
        /// The broker's id for it
        #[arg(long, value_name = "ID", conflicts_with_all = ["not_placed", "all"])]
        order_id: Option<String>,
    },
    /// Lift the block of an order whose bot never got the answer, or dismiss an exit that left a position open; nothing is sent or cancelled
    Release(Which),
}

impl Orders {
    pub async fn run(self, client: &Client, times: &Times, out: Output) -> Result<()> {
        let settle = |which| Settle { which, client, times, out };
        match self.command {
            None => self.list(client, times, out).await,
            Some(Command::Show { id }) => {
                let entry = client.get(&format!("/v1/journal/{}", escaped(&id))).await?;
                out.show(&entry, || details(&entry, times));
                Ok(())
            }
            Some(Command::Resolve { which, placed, order_id, .. }) => {
                settle(which).resolve(&Resolve { placed, order_id }).await
            }
            Some(Command::Release(which)) => settle(which).release().await,
        }
    }

    async fn list(self, client: &Client, times: &Times, out: Output) -> Result<()> {
        let mut listing = self.listing;
        let most_unresolved = listing.limit.unwrap_or(usize::MAX);
        if !listing.is_history() {
            listing.limit.get_or_insert(LATEST);
        }
        let leads_with_unresolved = !listing.is_history() && self.state.is_none() && !out.json;
        if self.unresolved || leads_with_unresolved {
            let mut waiting = Waiting::read(client, self.broker.as_deref()).await?;
            waiting.truncate(most_unresolved);
            if self.unresolved {
                listing.check_format(out)?;
                match &listing.csv {
                    Some(file) => write_csv(file, &waiting.entries(client).await?, times)?,
                    None if out.json => out.show(&waiting.entries(client).await?, String::new),
                    None => out.line(waiting.describe(times)),
                }
                return Ok(());
            }
            if !waiting.is_empty() {
                out.line(format_args!("{}\n\nLatest:", waiting.describe(times)));
            }
        }
        let mut path = "/v1/journal?".to_owned();
        for (name, value) in [("state", &self.state), ("broker", &self.broker)] {
            path.extend(value.iter().map(|value| format!("{name}={}&", escaped(value))));
        }
        listing.print::<JournalEntry>(client, path, "No orders.", times, out).await
    }
}
