//! `mamori logins`.

use anyhow::Result;
use mamori_gateway::wire::SessionInfo;

use super::client::{Client, escaped};
use super::output::{Output, Times, table};

#[derive(Debug, clap::Args)]
pub struct Logins {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Log a browser out, as when a phone is lost
    #[command(group = clap::ArgGroup::new("which").required(true))]
    Revoke {
        /// Its id, from `mamori logins`
        #[arg(group = "which")]
        id: Option<String>,
        /// Every browser
        #[arg(long, group = "which")]
        all: bool,
    },
}

impl Logins {
    pub async fn run(self, client: &Client, times: &Times, out: Output) -> Result<()> {
        let sessions: Vec<SessionInfo> = match &self.command {
            None => client.get("/v1/sessions").await?,
            Some(Command::Revoke { id: None, .. }) => client.delete("/v1/sessions").await?,
            Some(Command::Revoke { id: Some(id), .. }) => {
                client.delete(&format!("/v1/sessions/{}", escaped(id))).await?
            }
        };
        let row = |session: &SessionInfo| {
            [
                session.id.clone(),
                session.device.clone(),
                times.show(session.created_at),
                times.show(session.used_at),
                times.show(session.expires_at),
            ]
        };
        let header = ["ID", "DEVICE", "LOGGED IN", "LAST USED", "EXPIRES"];
        out.show(&sessions, || match &self.command {
            _ if sessions.is_empty() => "No browser is logged in.".to_owned(),
            None => table(Some(header), sessions.iter().map(row)),
            Some(Command::Revoke { .. }) => {
                let names = sessions.iter().map(|it| format!("{} ({})", it.id, it.device));
                format!("Logged out: {}.", names.collect::<Vec<_>>().join(", "))
            }
        });
        Ok(())
    }
}
