//! Installs what a Windows build needs on Debian, unless it is there: a linker, Rust's standard
//! library for Windows, and Wine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

pub const TARGET: &str = "x86_64-pc-windows-gnu";
const PACKAGES: [&str; 4] = ["gcc-mingw-w64-x86-64-win32", "iproute2", "wine", "wine64"];

/// Every Rust program calls this function, whose library Wine 8 lacks.
const PROCESS_PRNG: &str = "
    #include <windows.h>
    #include <ntsecapi.h>
    __declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T count) {
        return RtlGenRandom(bytes, count);
    }";
/// Runs its arguments, and then ends whatever they left running under this Wine.
const IN_NAMESPACE: &str = r#"
    ip link set lo up && wineserver --persistent=60 || exit
    wineboot > /dev/null 2>&1
    "$@"; status=$?
    wineserver --kill; exit $status"#;

pub struct Tools {
    wine_prefix: PathBuf,
}

impl Tools {
    /// It also tells cargo, through `shell`, where they are.
    pub fn install(shell: &Shell, folder: &Path) -> Result<Self> {
        install_packages(shell)?;
        if let Some(sysroot) = standard_library(shell, folder)? {
            let flags = format!("--sysroot {}", sysroot.display());
            shell.set_var("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS", flags);
        }
        let tools = Self { wine_prefix: folder.join("wine") };
        tools.prepare_wine(shell)?;
        Ok(tools)
    }

    /// A command that can start Windows programs, and has no network but its own loopback.
    pub fn with_wine<'a>(&self, shell: &'a Shell, program: &str) -> Cmd<'a> {
        let as_user: &[&str] = if is_root(shell) { &[] } else { &["--map-root-user"] };
        cmd!(shell, "unshare --net {as_user...} sh -c {IN_NAMESPACE} sh {program}")
            .env("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER", "wine")
            .env("WINEPREFIX", &self.wine_prefix)
            .env("WINEDEBUG", "-all")
            .env("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe=")
            .env("LC_ALL", "C.UTF-8")
            .quiet()
    }

    fn prepare_wine(&self, shell: &Shell) -> Result<()> {
        let library = self.wine_prefix.join("drive_c/windows/system32/bcryptprimitives.dll");
        if !library.exists() {
            shell.create_dir(&self.wine_prefix)?;
            self.with_wine(shell, "wineboot").arg("--init").run()?;
        }
        if !library.exists() {
            cmd!(shell, "x86_64-w64-mingw32-gcc -shared -o {library} -x c - -ladvapi32")
                .stdin(PROCESS_PRNG)
                .run()?;
        }
        Ok(())
    }
}

fn is_root(shell: &Shell) -> bool {
    cmd!(shell, "id -u").read().is_ok_and(|user| user == "0")
}

fn install_packages(shell: &Shell) -> Result<()> {
    if cmd!(shell, "dpkg --status {PACKAGES...}").ignore_stderr().read().is_ok() {
        return Ok(());
    }
    let as_root = if is_root(shell) { "env" } else { "sudo" };
    let install = || {
        cmd!(shell, "{as_root} apt-get update --quiet").run()?;
        cmd!(shell, "{as_root} apt-get install --yes --no-install-recommends {PACKAGES...}").run()
    };
    install().context("this needs Debian, or a system like it")
}

/// Gets it from rustup, or else builds it and gives the sysroot that holds it.
fn standard_library(shell: &Shell, folder: &Path) -> Result<Option<PathBuf>> {
    let version = cmd!(shell, "rustc --version").read()?;
    let version = version.split(' ').nth(1).context("rustc gave no version")?;
    let (sysroot, built_by) = (folder.join("sysroot"), folder.join("sysroot/version"));
    if shell.read_file(&built_by).is_ok_and(|built_by| built_by == version) {
        return Ok(Some(sysroot));
    }
    if cmd!(shell, "rustup target add {TARGET}").run().is_ok() {
        return Ok(None);
    }
    let source = folder.join("rust-src");
    cmd!(shell, "micromamba create -y -p {source} -c conda-forge --no-deps rust-src={version}")
        .run()
        .context("Rust's library for Windows comes from rustup, or its source from micromamba")?;
    shell.remove_path(&sysroot)?;
    let destination = shell.create_dir(sysroot.join("lib/rustlib").join(TARGET).join("lib"))?;
    build_standard_library(&source.join("lib/rustlib/src/rust/library"), &destination)?;
    shell.write_file(built_by, version)?;
    Ok(Some(sysroot))
}

/// Cargo builds it only on the way to a crate, so it is given an empty one.
fn build_standard_library(source: &Path, destination: &Path) -> Result<()> {
    let shell = Shell::new()?;
    let scratch = shell.create_temp_dir()?;
    shell.change_dir(scratch.path());
    shell.write_file("Cargo.toml", "[package]\nname = 'empty'\nedition = '2024'\n[workspace]\n")?;
    shell.write_file("src/lib.rs", "")?;
    shell.set_var("RUSTC_BOOTSTRAP", "1");
    let crates = "-Zbuild-std=std,panic_unwind,panic_abort,test";
    cmd!(shell, "cargo build --release --target {TARGET} --target-dir target {crates}")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", source)
        .env("RUSTFLAGS", "-Zforce-unstable-if-unmarked")
        .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1")
        .run()?;
    for file in shell.read_dir(format!("target/{TARGET}/release/deps"))? {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("lib") && !name.starts_with("libempty") {
            shell.copy_file(&file, destination)?;
        }
    }
    for name in ["rsbegin", "rsend"] {
        let code = source.join(format!("rtstartup/{name}.rs"));
        let object = destination.join(format!("{name}.o"));
        cmd!(shell, "rustc --target {TARGET} --emit=obj -O {code} -o {object}").run()?;
    }
    Ok(())
}
