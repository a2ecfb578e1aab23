//! Whether a program could be started, found out without starting it.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Program, ProgramError};

impl Program {
    /// The file that a run would start now. It fails if the folder or `env_file` would fail the run.
    pub fn find(&self) -> Result<PathBuf, ProgramError> {
        let (cwd, from_file) = self.surroundings()?;
        let folders = if self.is_path() {
            vec![PathBuf::new()]
        } else {
            let own = self.variables.get("PATH").or(from_file.get("PATH")).map(OsString::from);
            let path = own.or_else(|| std::env::var_os("PATH")).unwrap_or_default();
            std::env::split_paths(&path).collect()
        };
        let mut with_suffix = self.program.clone().into_os_string();
        with_suffix.push(EXE_SUFFIX);
        let names = [self.program.as_os_str(), &with_suffix];
        let files = folders.iter().flat_map(|folder| names.map(|name| cwd.join(folder).join(name)));
        let existing: Vec<_> = files.filter(|file| file.is_file()).collect();
        match (existing.iter().find(|file| is_executable(file)), existing.first()) {
            (Some(file), _) => Ok(file.clone()),
            (None, Some(file)) => Err(ProgramError::NotExecutable(file.clone())),
            (None, None) => Err(ProgramError::NotFound(self.program.clone())),
        }
    }
}

#[cfg(unix)]
fn is_executable(file: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;

    file.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o111 != 0)
}

#[cfg(not(unix))]
fn is_executable(_: &Path) -> bool {
    true
}
