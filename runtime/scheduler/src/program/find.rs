//! Whether a program could be started, found out without starting it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use mamori_core::config::Variables;

use super::{Program, ProgramError};

/// The kinds of file that Windows starts, in the order in which its prompt looks for them.
const WINDOWS_EXTENSIONS: [&str; 4] = ["com", "exe", "bat", "cmd"];

impl Program {
    /// The file that a run would start now. It fails if the folder or `env_file` would fail the
    /// run.
    pub fn find(&self) -> Result<PathBuf, ProgramError> {
        let (cwd, from_file) = self.surroundings()?;
        self.find_from(&cwd, &from_file)
    }

    pub(super) fn find_from(
        &self,
        cwd: &Path,
        from_file: &Variables,
    ) -> Result<PathBuf, ProgramError> {
        let folders = if self.is_path() {
            vec![PathBuf::new()]
        } else {
            let own = search_path(&self.variables).or_else(|| search_path(from_file));
            let path = own.or_else(|| std::env::var_os("PATH")).unwrap_or_default();
            std::env::split_paths(&path).collect()
        };
        let names = file_names(self.program.as_os_str());
        let files = folders
            .iter()
            .flat_map(|folder| names.iter().map(move |name| cwd.join(folder).join(name)));
        let mut unusable = None;
        for file in files.filter(|file| file.is_file()) {
            if is_executable(&file) {
                return Ok(file);
            }
            unusable.get_or_insert(file);
        }
        let not_found = || ProgramError::NotFound(self.program.clone());
        Err(unusable.map_or_else(not_found, ProgramError::NotExecutable))
    }
}

/// Windows writes `Path`, and takes it in any case.
fn search_path(variables: &Variables) -> Option<OsString> {
    let is_path = |name: &str| name == "PATH" || cfg!(windows) && name.eq_ignore_ascii_case("PATH");
    variables.iter().find(|(name, _)| is_path(name)).map(|(_, folders)| folders.into())
}

/// The names that the file of `program` can have.
fn file_names(program: &OsStr) -> Vec<OsString> {
    let extensions = if cfg!(windows) { &WINDOWS_EXTENSIONS[..] } else { &[] };
    let extended = |extension: &&str| [program, OsStr::new(extension)].join(OsStr::new("."));
    std::iter::once(program.to_owned()).chain(extensions.iter().map(extended)).collect()
}

#[cfg(unix)]
fn is_executable(file: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;

    file.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o111 != 0)
}

#[cfg(not(unix))]
fn is_executable(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    WINDOWS_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}
