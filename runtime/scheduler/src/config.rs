//! A job from its `[jobs.NAME]` table.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::Context;
use mamori_core::calendar::Exchange;
use mamori_core::config::{
    ConfigError, Section, Variables, check_name, parse_duration, parse_timezone,
};
use serde::Deserialize;

use crate::job::DEFAULT_TIMEOUT;
use crate::{Job, Program, Timetable};

const DEFAULT_GRACE: Duration = Duration::from_secs(10 * 60);
const LONGEST_GRACE: Duration = Duration::from_secs(7 * 86_400);
const TRIGGER_LIMIT: usize = 100;
const RETRY_LIMIT: u32 = 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    command: Option<Words>,
    cron: Option<Triggers>,
    calendar: Option<String>,
    timezone: Option<String>,
    grace: Option<Span>,
    timeout: Option<Span>,
    #[serde(default)]
    retries: u32,
    #[serde(default)]
    needs: Vec<String>,
    #[serde(default)]
    run_at_start: bool,
    cwd: Option<PathBuf>,
    env_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = r#"no shell reads it, so write a list of quoted words, like ["python", "trade.py"]"#
)]
enum Words {
    List(Vec<String>),
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Span(#[serde(deserialize_with = "mamori_core::config::duration")] Duration);

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = r#"write "0 9 * * mon-fri", or { at = "0 9 * * mon-fri", grace = "3m" }, or a list of these"#
)]
enum Triggers {
    Many(Vec<Trigger>),
    One(Trigger),
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Trigger {
    Plain(String),
    Table { at: String, grace: Option<String> },
}

impl Job {
    /// Reads the table of the job called `name`. Its logs go in a folder of that name under
    /// `log_dir`. Its program is given `variables` and `MAMORI_SERVICE`.
    ///
    /// No file is touched: a missing program or folder fails a run, not the config.
    pub fn from_section(
        name: &str,
        section: &Section,
        context: &Context,
        log_dir: &Path,
        mut variables: Variables,
    ) -> Result<Self, ConfigError> {
        check_name(name).map_err(|problem| section.error("", problem))?;
        let settings: Settings = section.extract()?;
        let grace = settings.grace.as_ref().map_or(DEFAULT_GRACE, |span| span.0);
        let grace = usable_grace(grace).map_err(|problem| section.error("grace", problem))?;
        let timeout = settings.timeout.as_ref().map_or(DEFAULT_TIMEOUT, |span| span.0);
        if timeout < Duration::from_secs(1) {
            return Err(section.error("timeout", "no run could finish; make it \"1s\" or more"));
        }
        if settings.retries > RETRY_LIMIT {
            return Err(section.error("retries", format!("make it {RETRY_LIMIT} or fewer")));
        }
        let timetable = settings.timetable(section, context, grace)?;

        let mut command = settings.command.into_iter().flat_map(|Words::List(words)| words);
        let program = command.next().filter(|program| !program.trim().is_empty());
        let program = program.ok_or_else(|| {
            section.error("command", r#"missing; add one, like command = ["python", "trade.py"]"#)
        })?;
        variables.insert("MAMORI_SERVICE".to_owned(), name.to_owned());
        let program = Program {
            program: program.trim().into(),
            arguments: command.collect(),
            launcher: Vec::new(),
            cwd: section.path(settings.cwd.unwrap_or_else(|| ".".into())),
            env_file: settings.env_file.map(|file| section.path(file)),
            variables,
            log_dir: log_dir.join(name),
        };
        let needs = settings.needs.iter().map(|broker| broker.trim());
        let job = Self::program(name, timetable, program).timeout(timeout).needing(needs);
        let job = job.retries(settings.retries);
        Ok(if settings.run_at_start { job.run_at_start(grace) } else { job })
    }
}

impl Settings {
    fn timetable(
        &self,
        section: &Section,
        context: &Context,
        grace: Duration,
    ) -> Result<Timetable, ConfigError> {
        let triggers = match &self.cron {
            Some(Triggers::One(trigger)) => std::slice::from_ref(trigger),
            Some(Triggers::Many(triggers)) => triggers,
            None => &[],
        };
        if triggers.is_empty() {
            return Err(section.error("cron", r#"missing; add one, like cron = "0 9 * * mon-fri""#));
        }
        if triggers.len() > TRIGGER_LIMIT {
            return Err(
                section.error("cron", format!("it has over {TRIGGER_LIMIT} entries; merge some"))
            );
        }
        let mut timetable = self.empty_timetable(section, context)?;
        let empty = timetable.clone();
        for trigger in triggers {
            timetable = trigger
                .add_to(timetable, &empty, grace, context.clock.now())
                .map_err(|problem| section.error("cron", problem))?;
        }
        Ok(timetable)
    }

    fn empty_timetable(
        &self,
        section: &Section,
        context: &Context,
    ) -> Result<Timetable, ConfigError> {
        let timetable = Timetable::new(match &self.timezone {
            None => context.timezone.clone(),
            Some(name) => {
                parse_timezone(name).map_err(|problem| section.error("timezone", problem))?
            }
        });
        let exchange =
            match self.calendar.as_ref().map(|name| name.trim().to_lowercase()).as_deref() {
                None => return Ok(timetable),
                Some("jpx") => Exchange::Jpx,
                Some("nyse") => Exchange::Nyse,
                Some(other) => {
                    let fix = r#"write "jpx" or "nyse", or leave it out to run every day"#;
                    return Err(section.error("calendar", format!("{other:?} is not known; {fix}")));
                }
            };
        Ok(timetable.on_trading_days(context.calendars.get(exchange)))
    }
}

impl Trigger {
    /// `empty` is `timetable` with no triggers, on which this one is tried alone.
    fn add_to(
        &self,
        timetable: Timetable,
        empty: &Timetable,
        job_grace: Duration,
        now: Timestamp,
    ) -> Result<Timetable, String> {
        let (expression, grace) = match self {
            Self::Plain(at) | Self::Table { at, grace: None } => (at, job_grace),
            Self::Table { at, grace: Some(own) } => {
                let grace = parse_duration(own).map_err(|error| error.to_string())?;
                (at, usable_grace(grace)?)
            }
        };
        let add = |to: Timetable| to.cron(expression, grace).map_err(|error| error.to_string());
        if add(empty.clone())?.after(now).next().is_none() {
            let fix = "change it, or remove `calendar`";
            return Err(format!("{expression:?} never falls on a trading day; {fix}"));
        }
        add(timetable)
    }
}

fn usable_grace(grace: Duration) -> Result<Duration, &'static str> {
    let usable = (Duration::from_secs(1)..=LONGEST_GRACE).contains(&grace);
    usable.then_some(grace).ok_or(r#"make the grace between "1s" and "7d""#)
}
