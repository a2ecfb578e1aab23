//! A launchd agent.

use std::path::PathBuf;
use std::time::Duration;

use super::{
    Manager, STOP_SECONDS, Service, ServiceError, create_folder_of, plain_path, write, xml,
};
use crate::supervisor::RESTART_SECONDS;

pub struct Launchd;

impl Manager for Launchd {
    fn file(&self, service: &Service) -> PathBuf {
        service.home.join(format!("Library/LaunchAgents/{}.plist", label(service)))
    }

    fn definition(&self, service: &Service) -> Result<String, ServiceError> {
        let element = |word| Ok(format!("    {}\n", self.written(word)?));
        let words: Result<String, _> = service.command_line()?.into_iter().map(element).collect();
        let (label, words) = (label(service), words?);
        let (path, log) = (xml(&service.search_path)?, xml(plain_path(&log_file(service))?)?);
        Ok(format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>{label}</string>
  <key>ProgramArguments</key>
  <array>
{words}  </array>
  <key>EnvironmentVariables</key>
  <dict><key>PATH</key><string>{path}</string></dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><true/>
  <key>ThrottleInterval</key><integer>{RESTART_SECONDS}</integer>
  <key>ExitTimeOut</key><integer>{STOP_SECONDS}</integer>
  <key>ProcessType</key><string>Interactive</string>
  <key>StandardOutPath</key><string>{log}</string>
  <key>StandardErrorPath</key><string>{log}</string>
</dict>
</plist>
"#
        ))
    }

    fn log(&self, service: &Service) -> String {
        log_file(service).display().to_string()
    }

    fn install(&self, service: &Service) -> Result<Option<String>, ServiceError> {
        let file = self.file(service);
        create_folder_of(&log_file(service))?;
        self.update(service)?;
        // A label that was once disabled stays so, and cannot be loaded.
        service.call(&["launchctl", "enable", &target(service)])?;
        service.call(&["launchctl", "bootstrap", &domain(), plain_path(&file)?])?;
        Ok(Some(
            "It runs while you are logged in; turn on automatic login to cover reboots.".into(),
        ))
    }

    /// launchd reads the file again at the next login.
    fn update(&self, service: &Service) -> Result<(), ServiceError> {
        write(&self.file(service), self.definition(service)?)
    }

    fn is_active(&self, service: &Service) -> bool {
        service.call(&["launchctl", "print", &target(service)]).is_ok()
    }

    fn written(&self, argument: &str) -> Result<String, ServiceError> {
        Ok(format!("<string>{}</string>", xml(argument)?))
    }

    fn unregister(&self, service: &Service) -> Result<(), ServiceError> {
        let target = target(service);
        let asked = service.call(&["launchctl", "bootout", &target]);
        // `bootout` returns before the job has gone, and until then the label cannot be reused.
        for _ in 0..(STOP_SECONDS + 5) * 10 {
            if !self.is_active(service) {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        asked.and(Err(ServiceError(format!(
            "{target} will not stop; see `launchctl print {target}`"
        ))))
    }
}

fn label(service: &Service) -> String {
    format!("local.{}", service.name)
}

fn log_file(service: &Service) -> PathBuf {
    service.home.join(format!("Library/Logs/{}.log", service.name))
}

fn domain() -> String {
    #[cfg(unix)]
    let user = rustix::process::getuid().as_raw();
    #[cfg(not(unix))]
    let user = 0;
    format!("gui/{user}")
}

fn target(service: &Service) -> String {
    format!("{}/{}", domain(), label(service))
}
