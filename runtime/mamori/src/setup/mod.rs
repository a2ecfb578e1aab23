//! The whole config file: first what every command needs, then the plan of all that runs.

mod broker;
mod fingerprints;
mod jobs;
mod outline;
mod plan;
mod policies;
mod routes;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use mamori_core::Context;
use mamori_core::calendar::Calendars;
use mamori_core::config::{BaseUrl, ConfigError, Section, Snapshot, parse_timezone};
use mamori_core::notice::Language;

pub use self::broker::BrokerPlan;
pub(crate) use self::fingerprints::Fingerprints;
#[cfg(feature = "cli")]
pub(crate) use self::jobs::OWN_COMMAND;
pub(crate) use self::outline::Outline;
pub use self::plan::Plan;
#[cfg(feature = "cli")]
pub(crate) use self::routes::Routes;

const DEFAULT_LISTEN: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 7800);

/// A config, read as far as it can be without any secret. [`Plan::new`] reads the rest.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where the unified API, the status page and the metrics are.
    pub listen: SocketAddr,
    /// The folder of the database, the token and the jobs' logs.
    pub state_dir: PathBuf,
    /// The zone of notices and jobs.
    pub timezone: TimeZone,
    /// The language of notices.
    pub language: Language,
    /// What notices call this machine, in place of its host name.
    pub machine: Option<String>,
    /// Where a phone finds the status page, with no path.
    pub public_url: Option<String>,
    /// Further names that the ports answer to.
    pub allowed_hosts: Vec<String>,
    /// The file that it was loaded from.
    pub(crate) file: Option<PathBuf>,
    pub(crate) fingerprints: Fingerprints,
    closures: Calendars,
    rest: Section,
}

impl Config {
    /// Reads a file, under the `.env` beside it and the `MAMORI__` variables.
    pub fn load(file: impl AsRef<Path>) -> Result<Self, ConfigError> {
        // Jobs run in other folders, and are handed paths from this one.
        let file = file.as_ref();
        let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
        let config = Self::new(Section::load(&file)?)?;
        Ok(Self { file: Some(file), ..config })
    }

    /// The config that was loaded when the snapshot was taken.
    pub fn restore(snapshot: &Snapshot) -> Result<Self, ConfigError> {
        let config = Self::new(Section::restore(snapshot)?)?;
        Ok(Self { file: Some(snapshot.file().to_owned()), ..config })
    }

    /// All that it was read from, secrets included.
    pub fn snapshot(&self) -> Snapshot {
        self.rest.snapshot()
    }

    /// Reads the top of a config.
    pub fn new(mut rest: Section) -> Result<Self, ConfigError> {
        if rest.is_empty() {
            return Err(rest.error(
                "",
                "it has no settings, so nothing would be guarded; restore it, or see `mamori init`",
            ));
        }
        let fingerprints = Fingerprints::of(&rest);
        let state_dir = state_dir(&mut rest)?;
        let timezone = match rest.take::<String>("timezone")? {
            None => TimeZone::system(),
            Some(name) => {
                parse_timezone(&name).map_err(|problem| rest.error("timezone", problem))?
            }
        };
        Ok(Self {
            listen: api_address(&mut rest)?,
            state_dir,
            timezone,
            language: rest.take("language")?.unwrap_or_default(),
            machine: machine(&mut rest)?,
            public_url: public_url(&mut rest)?,
            allowed_hosts: allowed_hosts(&mut rest)?,
            closures: rest.take_section("closures")?.extract()?,
            file: None,
            fingerprints,
            rest,
        })
    }

    /// `context`, with this config's zone, language, closures, `public_url` and name for the
    /// machine.
    pub fn adapt(&self, context: Context) -> Context {
        let (timezone, calendars) = (self.timezone.clone(), self.closures.clone());
        let machine = self.machine.clone().unwrap_or(context.machine);
        let public_url = self.public_url.clone();
        Context { timezone, calendars, machine, public_url, language: self.language, ..context }
    }

    /// The keys that are still to be read.
    pub fn rest(&self) -> Section {
        self.rest.clone()
    }
}

pub(crate) fn state_dir(root: &mut Section) -> Result<PathBuf, ConfigError> {
    let folder = root.take::<PathBuf>("state_dir")?.unwrap_or_else(|| "state".into());
    Ok(root.path(folder))
}

pub(crate) fn api_address(root: &mut Section) -> Result<SocketAddr, ConfigError> {
    Ok(address(root)?.unwrap_or(DEFAULT_LISTEN.into()))
}

fn machine(root: &mut Section) -> Result<Option<String>, ConfigError> {
    match root.take::<String>("machine")?.as_deref().map(str::trim) {
        Some("") => Err(root.error("machine", "it is empty; write a name like \"home-pc\"")),
        name => Ok(name.map(str::to_owned)),
    }
}

/// A path is refused: whatever else is served under that name could read the page's login.
fn public_url(root: &mut Section) -> Result<Option<String>, ConfigError> {
    let Some(base) = root.take::<BaseUrl>("public_url")? else { return Ok(None) };
    let origin = base.url().origin().ascii_serialization();
    if base.url().path() != "/" {
        let problem = format!("the page needs a name or a port of its own; write \"{origin}\"");
        return Err(root.error("public_url", problem));
    }
    Ok(Some(origin))
}

fn allowed_hosts(root: &mut Section) -> Result<Vec<String>, ConfigError> {
    let names = root.take::<Vec<String>>("allowed_hosts")?.unwrap_or_default();
    let in_a_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    let read = |name: &String| match name.trim() {
        name if !name.is_empty() && name.bytes().all(in_a_name) => Ok(name.to_owned()),
        _ => {
            let fix = "write each name with no scheme, port or *, like \"host.docker.internal\"";
            Err(root.error("allowed_hosts", format!("{name:?} is not a host's name; {fix}")))
        }
    };
    names.iter().map(read).collect()
}

/// Where a port that listens on `address` is reached from this machine.
pub(crate) fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    address
}

/// Takes a section's `listen`.
fn address(section: &mut Section) -> Result<Option<SocketAddr>, ConfigError> {
    let fix = "write an address and a port, like \"127.0.0.1:7801\"";
    let text = section.take::<String>("listen").map_err(|_| section.error("listen", fix))?;
    let parse = |text: String| text.trim().to_lowercase().replace("localhost", "127.0.0.1").parse();
    text.map(parse).transpose().map_err(|_| section.error("listen", fix))
}
