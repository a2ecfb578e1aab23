//! The `[services.NAME]` sections.

use std::collections::BTreeMap;
use std::time::Duration;

use mamori_machine::services::{ServiceSettings, service_key};

use crate::calendar::{Calendar, Exchange};
use crate::config::{ConfigError, Section, parse_duration};
use crate::settings::Rate;
use crate::{Caller, Context};

/// Reads the `[services]` table.
pub fn read_services(
    services: &Section,
    context: &Context,
) -> Result<BTreeMap<String, ServiceSettings>, ConfigError> {
    let mut all = BTreeMap::<String, ServiceSettings>::new();
    for (name, mut section) in services.sections()? {
        if Caller::named(&name).service.as_deref() != Some(name.trim()) {
            return Err(section.error("", "no caller can have this name; use 1 to 64 characters"));
        }
        if let Some(twin) = all.keys().find(|other| service_key(other) == service_key(&name)) {
            let problem = format!("this is the same service as \"{twin}\"; keep one section");
            return Err(section.error("", problem));
        }
        let silent_after = silent_after(&mut section)?;
        let calendar = calendar(&mut section, silent_after, context)?;
        let max_entries = max_entries(&mut section)?;
        section.finish()?;
        all.insert(name, ServiceSettings { silent_after, calendar, max_entries });
    }
    Ok(all)
}

/// Takes a key whose value is text in any letter case. `"off"` is the same as leaving it out.
fn text(
    section: &mut Section,
    key: &'static str,
    fix: &str,
) -> Result<Option<String>, ConfigError> {
    let text = section.take::<String>(key).map_err(|_| section.error(key, fix))?;
    Ok(text.map(|text| text.trim().to_lowercase()).filter(|text| text != "off"))
}

fn silent_after(section: &mut Section) -> Result<Option<Duration>, ConfigError> {
    let fix = r#"write a time with its unit, like "5m""#;
    let Some(text) = text(section, "silent_after", fix)? else { return Ok(None) };
    let time = parse_duration(&text).ok().filter(|time| !time.is_zero());
    time.map(Some).ok_or_else(|| section.error("silent_after", fix))
}

fn calendar(
    section: &mut Section,
    silent_after: Option<Duration>,
    context: &Context,
) -> Result<Option<Calendar>, ConfigError> {
    let fix = r#"write "jpx" or "nyse", or leave it out to watch around the clock"#;
    let (exchange, longest_session) = match text(section, "calendar", fix)?.as_deref() {
        None => return Ok(None),
        Some("jpx") => (Exchange::Jpx, Duration::from_mins(180)),
        Some("nyse") => (Exchange::Nyse, Duration::from_mins(390)),
        Some(_) => return Err(section.error("calendar", fix)),
    };
    match silent_after {
        None => Err(section.error("calendar", "it says when silence counts; add `silent_after`")),
        Some(time) if time >= longest_session => Err(section.error(
            "silent_after",
            "no session of this market is that long, so you would never be told; \
             shorten it, or remove `calendar`",
        )),
        Some(_) => Ok(Some(context.calendars.get(exchange))),
    }
}

fn max_entries(section: &mut Section) -> Result<Option<(u32, Duration)>, ConfigError> {
    let fix = r#"write a number above zero and a time, like "20/1m""#;
    match text(section, "max_entries", fix)?.map(Rate::try_from) {
        None => Ok(None),
        Some(Ok(Rate::Calls(entries, per))) if !per.is_zero() => Ok(Some((entries, per))),
        Some(_) => Err(section.error("max_entries", fix)),
    }
}
