//! A systemd user unit.

use std::path::PathBuf;

use super::{Manager, STOP_SECONDS, Service, ServiceError, plain, plain_path, write};
use crate::supervisor::RESTART_SECONDS;

pub struct Systemd;

impl Manager for Systemd {
    fn file(&self, service: &Service) -> PathBuf {
        service.home.join(".config/systemd/user").join(unit(service))
    }

    fn definition(&self, service: &Service) -> Result<String, ServiceError> {
        let mut words = service.command_line()?;
        // systemd takes no quote or backslash in a program's path, though it does in an argument.
        if plain_path(&service.program)?.contains(['"', '\'', '\\']) {
            words.splice(..0, ["/bin/sh", "-c", r#"exec "$0" "$@""#]);
        }
        let command = words.into_iter().map(quoted).collect::<Vec<_>>().join(" ");
        let path = quoted(&format!("PATH={}", plain(&service.search_path)?));
        let name = &service.name;
        Ok(format!(
            "\
[Unit]
Description={name}
# Never give up restarting.
StartLimitIntervalSec=0

[Service]
Type=exec
# The colon keeps a $ from being read as a variable.
ExecStart=:{command}
ExecReload=/bin/sh -c 'kill -HUP $$0' ${{MAINPID}}
Environment={path}
Restart=always
RestartSec={RESTART_SECONDS}
# The daemon stops its own jobs, and outlives one that runs out of memory.
KillMode=mixed
OOMPolicy=continue
TimeoutStopSec={STOP_SECONDS}

[Install]
WantedBy=default.target
"
        ))
    }

    fn log(&self, service: &Service) -> String {
        format!("journalctl --user -u {}", service.name)
    }

    fn install(&self, service: &Service) -> Result<Option<String>, ServiceError> {
        let file = self.file(service);
        self.update(service)?;
        // It is enabled by path, in case XDG_CONFIG_HOME has moved the folder that systemd
        // searches.
        service.call(&["systemctl", "--user", "enable", "--now", plain_path(&file)?])?;
        Ok(service.call(&["loginctl", "enable-linger"]).err().map(|error| {
            let fix = "run `sudo loginctl enable-linger $USER`";
            format!(
                "It runs only while you are logged in, because {error}. To start at boot, {fix}."
            )
        }))
    }

    fn update(&self, service: &Service) -> Result<(), ServiceError> {
        write(&self.file(service), self.definition(service)?)?;
        service.call(&["systemctl", "--user", "daemon-reload"])
    }

    fn is_active(&self, service: &Service) -> bool {
        service.call(&["systemctl", "--user", "is-active", &unit(service)]).is_ok()
    }

    fn written(&self, argument: &str) -> Result<String, ServiceError> {
        Ok(quoted(argument))
    }

    fn unregister(&self, service: &Service) -> Result<(), ServiceError> {
        // Without a session bus the service may well be running, out of our reach.
        service.call(&["systemctl", "--user", "daemon-reload"])?;
        let unit = unit(service);
        let systemctl = |verb| service.call(&["systemctl", "--user", verb, &unit]);
        // Both fail for a unit that systemd never loaded.
        let stopped = systemctl("stop");
        let _ = systemctl("disable");
        if stopped.is_err() && self.is_active(service) { stopped } else { Ok(()) }
    }
}

fn unit(service: &Service) -> String {
    format!("{}.service", service.name)
}

fn quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}
