//! A Windows scheduled task.
//!
//! Task Scheduler gives a console program a window, and does not restart one that crashes. So the
//! task runs a windowless launcher, which supervises the program. A trigger that repeats every
//! minute restarts the launcher itself.

use std::path::PathBuf;

use super::{Manager, Service, ServiceError, plain_path, write, xml};

pub struct TaskScheduler;

impl Manager for TaskScheduler {
    fn file(&self, service: &Service) -> PathBuf {
        ["AppData", "Local", &service.name, "task.xml"]
            .iter()
            .fold(service.home.clone(), |path, part| path.join(part))
    }

    fn definition(&self, service: &Service) -> Result<String, ServiceError> {
        let (launcher, log) = (launcher(service), self.log(service));
        let arguments = std::iter::once(&log).chain(&service.arguments);
        let arguments =
            arguments.map(|argument| quoted(argument)).collect::<Result<Vec<_>, _>>()?;
        let (command, arguments) =
            (xml(&quoted(plain_path(&launcher)?)?)?, xml(&arguments.join(" "))?);
        let user = xml(&service.user)?;
        Ok(format!(
            r#"<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <Triggers>
    <LogonTrigger>
      <Enabled>true</Enabled>
      <UserId>{user}</UserId>
    </LogonTrigger>
    <TimeTrigger>
      <Enabled>true</Enabled>
      <StartBoundary>2020-01-01T00:00:00</StartBoundary>
      <Repetition><Interval>PT1M</Interval></Repetition>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <Principal id="Author">
      <UserId>{user}</UserId>
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <StartWhenAvailable>true</StartWhenAvailable>
    <IdleSettings><StopOnIdleEnd>false</StopOnIdleEnd></IdleSettings>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="Author">
    <Exec>
      <Command>{command}</Command>
      <Arguments>{arguments}</Arguments>
    </Exec>
  </Actions>
</Task>
"#
        ))
    }

    fn log(&self, service: &Service) -> String {
        self.file(service).with_file_name("daemon.log").display().to_string()
    }

    fn check(&self, service: &Service) -> Result<(), ServiceError> {
        let launcher = launcher(service);
        let fix = "it is built and installed with this program, so copy it there too";
        launcher
            .exists()
            .then_some(())
            .ok_or(ServiceError(format!("{} is missing; {fix}", launcher.display())))
    }

    fn install(&self, service: &Service) -> Result<Option<String>, ServiceError> {
        self.update(service)?;
        service.call(&["schtasks", "/Run", "/TN", &service.name])?;
        Ok(Some(
            "It runs while you are signed in; turn on automatic sign-in to cover reboots.".into(),
        ))
    }

    fn update(&self, service: &Service) -> Result<(), ServiceError> {
        let (file, name) = (self.file(service), &service.name);
        // schtasks wants UTF-16 with a byte order mark.
        let text = format!(
            "\u{feff}<?xml version=\"1.0\" encoding=\"UTF-16\"?>\n{}",
            self.definition(service)?
        );
        write(&file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())?;
        service.call(&["schtasks", "/Create", "/TN", name, "/XML", plain_path(&file)?, "/F"])
    }

    /// Its state is given only in the user's language, but a task that exists starts every minute.
    fn is_active(&self, service: &Service) -> bool {
        service.call(&["schtasks", "/Query", "/TN", &service.name]).is_ok()
    }

    fn written(&self, argument: &str) -> Result<String, ServiceError> {
        xml(&quoted(argument)?)
    }

    fn unregister(&self, service: &Service) -> Result<(), ServiceError> {
        let name = &service.name;
        if !self.is_active(service) {
            return Ok(());
        }
        // This comes first, or the repeating trigger could start it again.
        service.call(&["schtasks", "/Change", "/TN", name, "/DISABLE"])?;
        // This may fail if it is not running.
        let _ = service.call(&["schtasks", "/End", "/TN", name]);
        service.call(&["schtasks", "/Delete", "/TN", name, "/F"])
    }
}

/// The Windows account that the environment names, as `DOMAIN\user`.
pub fn account(variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    // Over SSH the domain is given as the workgroup, which has no accounts.
    let domain = variable("USERDOMAIN").filter(|domain| !domain.eq_ignore_ascii_case("WORKGROUP"));
    let domain = domain.or_else(|| variable("COMPUTERNAME"))?;
    Some(format!(r"{domain}\{}", variable("USERNAME")?))
}

fn launcher(service: &Service) -> PathBuf {
    let mut name = service.program.file_stem().unwrap_or_default().to_owned();
    name.push("w.exe");
    service.program.with_file_name(name)
}

/// One word of a Windows command line, where backslashes are special only before a quote.
fn quoted(word: &str) -> Result<String, ServiceError> {
    if word.contains('%') || word.contains("$(") {
        let problem = "Task Scheduler reads % and $( as variables, and has no way to escape them";
        return Err(ServiceError(format!("{word}: {problem}; use a folder without them")));
    }
    let before_quote = |part: &str| format!("{part}{}", &part[part.trim_end_matches('\\').len()..]);
    Ok(format!("\"{}\"", word.split('"').map(before_quote).collect::<Vec<_>>().join("\\\"")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_outside_a_domain_is_the_computers() {
        for (domain, expected) in
            [(Some("CORP"), r"CORP\aki"), (Some("WORKGROUP"), r"DESK\aki"), (None, r"DESK\aki")]
        {
            let variable = |name: &str| match name {
                "USERDOMAIN" => domain.map(str::to_owned),
                "COMPUTERNAME" => Some("DESK".to_owned()),
                _ => Some("aki".to_owned()),
            };
            assert_eq!(account(variable).unwrap(), expected);
        }
    }
}
