//! A daemon that starts with the machine, as a service of the present user.

mod launchd;
mod systemd;
mod task_scheduler;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

const NAME_LIMIT: usize = 64;
/// How long the daemon has to stop, its jobs included, before the service manager kills it.
const STOP_SECONDS: u64 = 100;

/// An operating system, which stands for its service manager.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Os {
    /// systemd.
    Linux,
    /// launchd.
    MacOs,
    /// Task Scheduler.
    Windows,
}

impl Os {
    /// The one that this is running on.
    pub const CURRENT: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::MacOs
    } else {
        Self::Linux
    };

    fn manager(self) -> &'static dyn Manager {
        match self {
            Self::Linux => &systemd::Systemd,
            Self::MacOs => &launchd::Launchd,
            Self::Windows => &task_scheduler::TaskScheduler,
        }
    }
}

impl std::str::FromStr for Os {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.trim().to_lowercase().as_str() {
            "linux" | "systemd" => Ok(Self::Linux),
            "macos" | "launchd" => Ok(Self::MacOs),
            "windows" => Ok(Self::Windows),
            _ => Err("use linux, macos or windows"),
        }
    }
}

/// Why a service cannot be described, installed or removed, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ServiceError(String);

/// A program to start with the machine, and again within seconds whenever it ends.
#[derive(Clone, Debug)]
pub struct Service {
    /// Whose service manager runs it.
    pub os: Os,
    /// Its name there.
    pub name: String,
    /// The program's absolute path. On Windows it needs a windowless launcher beside it, whose name
    /// ends in `w` and which passes `LOG ARGUMENT...` to [`supervise`](crate::supervise).
    pub program: PathBuf,
    /// The program's arguments. Paths among them must be absolute.
    pub arguments: Vec<String>,
    /// The user's account name.
    pub user: String,
    /// The user's home folder.
    pub home: PathBuf,
    /// The program's `PATH`, and where the service manager's commands are found.
    pub search_path: String,
}

trait Manager {
    fn file(&self, service: &Service) -> PathBuf;
    fn definition(&self, service: &Service) -> Result<String, ServiceError>;
    /// Where the program's output goes, or the command that shows it.
    fn log(&self, service: &Service) -> String;
    /// Fails if something that the definition names is missing.
    fn check(&self, _: &Service) -> Result<(), ServiceError> {
        Ok(())
    }
    /// Writes the definition, registers it and starts it. Returns what is left for the user to do.
    fn install(&self, service: &Service) -> Result<Option<String>, ServiceError>;
    /// Writes and registers the definition, and leaves the running program alone.
    fn update(&self, service: &Service) -> Result<(), ServiceError>;
    /// Whether the manager has the service, and has not stopped it.
    fn is_active(&self, service: &Service) -> bool;
    /// An argument as the definition has it.
    fn written(&self, argument: &str) -> Result<String, ServiceError>;
    /// Stops the program and forgets the definition, whose file is then removed.
    fn unregister(&self, service: &Service) -> Result<(), ServiceError>;
}

impl Service {
    /// This very program with these arguments, as the present user and with the present `PATH`.
    pub fn of_this_program(
        os: Os,
        name: &str,
        arguments: Vec<String>,
    ) -> Result<Self, ServiceError> {
        let program = env::current_exe()
            .map_err(|error| ServiceError(format!("this program's path is unknown: {error}")))?;
        let home = env::home_dir()
            .ok_or_else(|| ServiceError("the home folder is unknown; set HOME".to_owned()))?;
        let user = task_scheduler::account(|name| env::var(name).ok())
            .unwrap_or_else(|| home.file_name().unwrap_or_default().to_string_lossy().into_owned());
        let search_path = env::var("PATH").unwrap_or_default();
        Ok(Self { os, name: name.to_owned(), program, arguments, user, home, search_path })
    }

    /// The unit, property list or task that [`install`](Self::install) writes.
    pub fn definition(&self) -> Result<String, ServiceError> {
        self.check_name()?;
        self.os.manager().definition(self)
    }

    /// Where that is written.
    pub fn file(&self) -> PathBuf {
        self.os.manager().file(self)
    }

    /// Where the program's output goes, or the command that shows it.
    pub fn log(&self) -> String {
        self.os.manager().log(self)
    }

    /// Fails for a service that could not be installed. It changes nothing.
    pub fn check(&self) -> Result<(), ServiceError> {
        self.definition()?;
        self.os.manager().check(self)
    }

    /// Installs the service in the place of any with its name, and starts it. Returns what is left
    /// for the user to do, if anything.
    pub fn install(&self) -> Result<Option<String>, ServiceError> {
        self.check()?;
        self.uninstall()?;
        self.os.manager().install(self)
    }

    /// Whether a service with this name and these arguments is installed and active.
    pub fn is_active(&self) -> bool {
        let manager = self.os.manager();
        let Some(installed) = read(&self.file()) else { return false };
        let has = |word: &String| manager.written(word).is_ok_and(|it| installed.contains(&it));
        self.check_name().is_ok() && self.arguments.iter().all(has) && manager.is_active(self)
    }

    /// Replaces the definition of an active service for its next start, and does not stop it.
    pub fn update(&self) -> Result<(), ServiceError> {
        self.check()?;
        self.os.manager().update(self)
    }

    /// Stops the service and removes it. Returns whether there was one.
    pub fn uninstall(&self) -> Result<bool, ServiceError> {
        self.check_name()?;
        let file = self.file();
        if !file.exists() {
            return Ok(false);
        }
        self.os.manager().unregister(self)?;
        match fs::remove_file(&file) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(file_error(&file, error)),
            _ => Ok(true),
        }
    }

    fn check_name(&self) -> Result<(), ServiceError> {
        let Self { name, .. } = self;
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        if (1..=NAME_LIMIT).contains(&name.len())
            && !name.starts_with('-')
            && name.chars().all(allowed)
        {
            return Ok(());
        }
        let fix = format!("use up to {NAME_LIMIT} of A-Z, a-z, 0-9, - and _, with no - first");
        Err(ServiceError(format!("{name:?} cannot name a service; {fix}")))
    }

    /// The program and its arguments.
    fn command_line(&self) -> Result<Vec<&str>, ServiceError> {
        let arguments = self.arguments.iter().map(|argument| plain(argument));
        std::iter::once(plain_path(&self.program)).chain(arguments).collect()
    }

    /// Runs one of the service manager's commands. Only its exit code is judged, since its words
    /// are in the user's language.
    fn call(&self, command: &[&str]) -> Result<(), ServiceError> {
        let failed = |why: &str| ServiceError(format!("`{}` failed: {why}", command.join(" ")));
        let Some((program, arguments)) = command.split_first() else { return Ok(()) };
        let output = Command::new(program)
            .args(arguments)
            .env("PATH", &self.search_path)
            .stdin(Stdio::null())
            .output()
            .map_err(|error| failed(&format!("{error}; is {program} installed and on PATH?")))?;
        if output.status.success() {
            return Ok(());
        }
        Err(failed(&format!(
            "{}: {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        )))
    }
}

/// `text`, if every kind of definition can hold it.
fn plain(text: &str) -> Result<&str, ServiceError> {
    if text.contains(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}')) {
        return Err(ServiceError(format!("{text:?} holds a control character; rename it")));
    }
    Ok(text)
}

fn plain_path(path: &Path) -> Result<&str, ServiceError> {
    plain(path.to_str().ok_or_else(|| ServiceError(format!("{path:?} is not Unicode; rename it")))?)
}

/// `text` as the content of an XML element.
fn xml(text: &str) -> Result<String, ServiceError> {
    Ok(plain(text)?.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

fn create_folder_of(file: &Path) -> Result<(), ServiceError> {
    file.parent().map_or(Ok(()), fs::create_dir_all).map_err(|error| file_error(file, error))
}

/// A definition, in either of the encodings that they are written in.
fn read(file: &Path) -> Option<String> {
    let bytes = fs::read(file).ok()?;
    let Some(wide) = bytes.strip_prefix(b"\xff\xfe") else { return String::from_utf8(bytes).ok() };
    let units = wide.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair));
    String::from_utf16(&units.collect::<Vec<_>>()).ok()
}

fn write(file: &Path, content: impl AsRef<[u8]>) -> Result<(), ServiceError> {
    create_folder_of(file)?;
    fs::write(file, content).map_err(|error| file_error(file, error))?;
    // The mode is set whatever the umask, because launchd refuses a file that others can write.
    #[cfg(unix)]
    fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o644))
        .map_err(|error| file_error(file, error))?;
    Ok(())
}

fn file_error(file: &Path, error: io::Error) -> ServiceError {
    ServiceError(format!("{} cannot be changed: {error}", file.display()))
}
