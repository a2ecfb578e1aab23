//! Other programs: finding, starting, weighing and ending them.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use mamori::transport::{Network, Request, Transport, Verbatim};

/// The core of whatever is being measured.
pub const MEASURED_CORE: &str = "0";
/// The core of its client and its upstream.
pub const OTHER_CORE: &str = "1";
const START_WITHIN: Duration = Duration::from_secs(30);

/// Where a program is, or else how to get it.
pub fn find(name: &str) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join(name)).find(|file| file.is_file()).with_context(|| {
        let install = match name {
            "traefik" => "micromamba create -p DIR -c conda-forge traefik, and add DIR/bin to PATH",
            "cc" => "apt install gcc",
            "taskset" => "apt install util-linux",
            _ => &format!("apt install {name}"),
        };
        format!("{name} is not on PATH; to install it: {install}")
    })
}

/// A command that runs on one core.
pub fn on_core(core: &str, program: &Path) -> Result<Command> {
    let mut command = Command::new(find("taskset")?);
    command.args(["--cpu-list", core]).arg(program);
    Ok(command)
}

/// Keeps the main thread on [`OTHER_CORE`] until it is dropped.
pub struct Pinned {
    cores_before: String,
}

impl Pinned {
    pub fn new() -> Result<Self> {
        let cores_before = status(std::process::id(), "Cpus_allowed_list")?;
        Self::move_to(OTHER_CORE).map(|()| Self { cores_before })
    }

    fn move_to(cores: &str) -> Result<()> {
        let arguments = ["--cpu-list", "--pid", cores, &std::process::id().to_string()];
        output(Command::new(find("taskset")?).args(arguments)).map(drop)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let _ = Self::move_to(&self.cores_before);
    }
}

/// Runs a command that must succeed, and gives what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let ended = command.output().with_context(|| format!("{command:?} did not start"))?;
    let [out, error] = [&ended.stdout, &ended.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(ended.status.success(), "{command:?} failed: {out}{error}");
    Ok(out.into_owned())
}

/// A loopback address that nothing listens on.
pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

/// Sends a request that must succeed.
pub async fn fetch(network: &dyn Transport, request: Request) -> Result<Verbatim> {
    let reply = network.send(request).await?.whole().await?;
    ensure!(reply.status.is_success(), "{}: {:?}", reply.status, reply.body);
    Ok(reply)
}

/// A running program. Dropping it is `kill -9`.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts a program, whose output is added to `log`.
    pub fn start(command: &mut Command, log: PathBuf) -> Result<Self> {
        let file = File::options().create(true).append(true).open(&log)?;
        let child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn()?;
        Ok(Self { child, log })
    }

    /// Waits until a server answers its health check.
    pub async fn serving(mut self, address: SocketAddr) -> Result<Self> {
        let (network, began) = (Network::default(), Instant::now());
        let check = http::Request::get(format!("http://{address}/healthz")).body("".into())?;
        while let Err(error) = fetch(&network, check.clone()).await {
            if self.has_ended() || began.elapsed() > START_WITHIN {
                bail!("nothing serves on {address} ({error}); its log:\n{}", self.log()?);
            }
            // tokio's timer is too coarse for timing a start.
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(self)
    }

    /// Its id, and then its children's. The child of `mamori run` is the daemon.
    pub fn ids(&self) -> Result<Vec<u32>> {
        let id = self.child.id();
        let is_child = |other: &u32| status(*other, "PPid").is_ok_and(|it| it == id.to_string());
        let named = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
        let children = fs::read_dir("/proc")?.flatten().filter_map(named).filter(is_child);
        Ok([id].into_iter().chain(children).collect())
    }

    /// A measure of it and its children together.
    fn total(&self, measure: impl Fn(u32) -> Result<f64>) -> Result<f64> {
        let ids = self.ids()?;
        // A job may end while it is being measured.
        Ok(measure(ids[0])? + ids[1..].iter().filter_map(|&id| measure(id).ok()).sum::<f64>())
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    /// Its resident memory, in MiB.
    pub fn memory(&self) -> Result<f64> {
        Ok((self.count("VmRSS")? - self.counted_twice()?) / 1024.0)
    }

    /// The most resident memory that it has had, in MiB.
    pub fn peak_memory(&self) -> Result<f64> {
        Ok((self.count("VmHWM")? - self.counted_twice()?) / 1024.0)
    }

    /// The KiB of its code that a child has too. The supervisor and the daemon are one file, whose
    /// pages are in memory once.
    fn counted_twice(&self) -> Result<f64> {
        let (ids, program) = (self.ids()?, |id| fs::read_link(format!("/proc/{id}/exe")).ok());
        let Some(&child) = ids[1..].iter().find(|&&id| program(id) == program(ids[0])) else {
            return Ok(0.0);
        };
        let code = |id| anyhow::Ok(status(id, "RssFile")?.parse::<f64>()?);
        Ok(code(ids[0])?.min(code(child)?))
    }

    /// A number in its `/proc/PID/status`.
    pub fn count(&self, field: &str) -> Result<f64> {
        self.total(|id| Ok(status(id, field)?.parse()?))
    }

    pub fn descriptors(&self) -> Result<f64> {
        self.total(|id| Ok(fs::read_dir(format!("/proc/{id}/fd"))?.count() as f64))
    }

    /// The processor time that its living threads have used, in microseconds.
    pub fn processor_time(&self) -> Result<f64> {
        self.total(|id| {
            let mut nanoseconds = 0.0;
            for thread in fs::read_dir(format!("/proc/{id}/task"))? {
                let counts = fs::read_to_string(thread?.path().join("schedstat"))?;
                nanoseconds += counts.split(' ').next().unwrap_or_default().parse::<f64>()?;
            }
            Ok(nanoseconds / 1e3)
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn status(process: u32, field: &str) -> Result<String> {
    word_after(&fs::read_to_string(format!("/proc/{process}/status"))?, &format!("{field}:"))
}

/// The first word after `label`, on the first line that begins with it.
pub fn word_after(text: &str, label: &str) -> Result<String> {
    let word = text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(word.with_context(|| format!("no {label:?} in:\n{text}"))?.to_owned())
}
