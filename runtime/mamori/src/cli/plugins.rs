//! `mamori plugins`.

use anyhow::Result;
use mamori_core::inventory::Collect;
use mamori_core::registry::Plugin;
use mamori_core::{BrokerPlugin, NotifierPlugin, PolicyPlugin};
use serde::Serialize;

use super::output::{Output, table};

#[derive(Serialize)]
struct Listed {
    role: &'static str,
    kind: &'static str,
    about: &'static str,
}

pub fn list(out: Output) -> Result<()> {
    let mut plugins = listed("broker", BrokerPlugin::all()?);
    plugins.extend(listed("notifier", NotifierPlugin::all()?));
    plugins.extend(listed("policy", PolicyPlugin::all()?));
    let rows =
        plugins.iter().map(|plugin| [plugin.role, plugin.kind, plugin.about].map(String::from));
    out.show(&plugins, || table(Some(["ROLE", "KIND", "ABOUT"]), rows));
    Ok(())
}

fn listed<T, C>(role: &'static str, plugins: Vec<&Plugin<T, C>>) -> Vec<Listed>
where
    Plugin<T, C>: Collect,
{
    plugins
        .into_iter()
        .map(|plugin| Listed { role, kind: plugin.kind, about: plugin.about })
        .collect()
}
