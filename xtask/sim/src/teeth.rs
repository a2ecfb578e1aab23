//! Shows that the checks bite: each break in `teeth.toml` is built in a copy of the repository, and
//! the simulation must then find its promise broken.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// How many faults a break gets to show itself in.
const FAULTS: &str = "50000";

/// A deliberate break of the real code.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tooth {
    /// The promise that it breaks.
    pub promise: u8,
    /// What it does.
    pub about: String,
    file: String,
    find: String,
    replace: String,
}

impl Tooth {
    /// Every break.
    pub fn all() -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct Teeth {
            tooth: Vec<Tooth>,
        }
        Ok(toml::from_str::<Teeth>(include_str!("../teeth.toml"))?.tooth)
    }

    /// Its file in the repository at `root`, with the break made.
    pub fn applied(&self, root: &Path) -> Result<String> {
        let Self { file, find, replace, .. } = self;
        let text = fs::read_to_string(root.join(file)).with_context(|| file.clone())?;
        ensure!(
            text.matches(find).count() == 1,
            "{file} should hold `{find}` once; update teeth.toml"
        );
        Ok(text.replace(find, replace))
    }
}

/// The repository that this was built from.
pub fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

/// Tries every break, and says whether all were caught. A `build_dir` saves building from nothing.
pub fn bite(build_dir: Option<&Path>) -> Result<bool> {
    let copy = tempfile::tempdir()?;
    let root = copy.path();
    let build_dir =
        std::path::absolute(build_dir.map_or_else(|| root.join("target"), Path::to_owned))?;
    copy_sources(repository(), root)?;
    let mut all_caught = true;
    for tooth in Tooth::all()? {
        let (file, promise) = (root.join(&tooth.file), tooth.promise.to_string());
        let whole = fs::read(&file)?;
        fs::write(&file, tooth.applied(root)?)?;
        let output = Command::new("cargo")
            .args(["run", "--quiet", "--package", env!("CARGO_PKG_NAME"), "--target-dir"])
            .arg(&build_dir)
            .args(["--", "--faults", FAULTS, "--promise", &promise])
            .env("CARGO_BUILD_WARNINGS", "allow")
            .current_dir(root)
            .stderr(Stdio::inherit())
            .output()?;
        fs::write(&file, whole)?;
        let report = String::from_utf8_lossy(&output.stdout);
        ensure!(!report.is_empty(), "\"{}\" does not build; update teeth.toml", tooth.about);
        let caught = report.lines().find(|line| line.contains(&format!(": promise {promise} at")));
        println!("{}\n  {}", tooth.about, caught.map_or("NOT CAUGHT", str::trim));
        all_caught &= caught.is_some();
    }
    Ok(all_caught)
}

/// Copies what git tracks or would track.
fn copy_sources(from: &Path, to: &Path) -> Result<()> {
    let arguments = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    let listed = Command::new("git").args(arguments).current_dir(from).output()?;
    ensure!(listed.status.success(), "the teeth need a git checkout");
    for file in
        String::from_utf8(listed.stdout)?.split('\0').filter(|file| from.join(file).is_file())
    {
        let copy = to.join(file);
        copy.parent().map(fs::create_dir_all).transpose()?;
        // Written anew, so that its time tells a kept build folder that it may have changed.
        fs::write(copy, fs::read(from.join(file))?)?;
    }
    Ok(())
}
