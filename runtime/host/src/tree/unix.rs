//! A tree as a process group, plus any groups that its members have started.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};

/// Waits in the group for its input to close, which happens when we die, and then ends the group.
const WATCHDOG: &str = "trap '' TERM; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";

#[derive(Debug)]
pub struct Tree {
    program: Child,
    leader: Pid,
    groups: Vec<Pid>,
    /// While it lives, the group's id cannot be reused by another process either.
    watchdog: Option<Child>,
}

impl Tree {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let program = command.process_group(0).spawn()?;
        let leader = program.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let leader = leader.ok_or_else(|| io::Error::other("the new process has no id"))?;
        // This fails if the program has already gone, or there is no shell. The run goes on in
        // either case.
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .process_group(leader.as_raw_pid())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Ok(Self { program, leader, groups: vec![leader], watchdog: watchdog.ok() })
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.program.wait().await
    }

    pub async fn stop(&mut self) {
        let leader = self.leader;
        if let Ok(Ok(groups)) = tokio::task::spawn_blocking(move || groups_under(leader)).await {
            self.groups.extend(groups);
        }
        self.signal(Signal::TERM);
        let _ = self.program.wait().await;
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.kill().await;
        }
        // A wrapper script exits at once, while the program that it started may still be cleaning
        // up.
        while !self.groups.is_empty() {
            self.groups.retain(|&group| test_kill_process_group(group).is_ok());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    fn signal(&self, signal: Signal) {
        for &group in &self.groups {
            // It fails for a group that is empty by now.
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// The other groups that descendants of `leader` have moved to, as `setsid` does.
fn groups_under(leader: Pid) -> io::Result<Vec<Pid>> {
    let mut others = processes_and_parents()?;
    let mut parents = vec![leader];
    let mut groups = Vec::new();
    while let Some(parent) = parents.pop() {
        for (child, _) in others.extract_if(.., |&mut (_, its_parent)| its_parent == parent) {
            parents.push(child);
            let is_new =
                |group: &Pid| ![leader, getpgrp()].contains(group) && !groups.contains(group);
            groups.extend(getpgid(Some(child)).ok().filter(is_new));
        }
    }
    Ok(groups)
}

fn pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.trim().parse::<u32>().ok()?.try_into().ok()?)
}

#[cfg(target_os = "linux")]
fn processes_and_parents() -> io::Result<Vec<(Pid, Pid)>> {
    let read = |entry: std::fs::DirEntry| {
        let process = pid(entry.file_name().to_str()?)?;
        let status = std::fs::read(entry.path().join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        Some((process, pid(status.lines().find_map(|line| line.strip_prefix("PPid:"))?)?))
    };
    Ok(std::fs::read_dir("/proc")?.flatten().filter_map(read).collect())
}

#[cfg(not(target_os = "linux"))]
fn processes_and_parents() -> io::Result<Vec<(Pid, Pid)>> {
    let listing = std::process::Command::new("/bin/ps").args(["-Ao", "pid,ppid"]).output()?;
    let read = |line: &str| {
        let (process, parent) = line.trim().split_once(' ')?;
        pid(process).zip(pid(parent))
    };
    Ok(String::from_utf8_lossy(&listing.stdout).lines().filter_map(read).collect())
}
