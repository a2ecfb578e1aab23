//! A program's output on disk: one file per run, capped in size and in number.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use encoding_rs::SHIFT_JIS;
use jiff::Timestamp;
use mamori_core::config::redact;

/// A log keeps this much from the start of the output, and as much from its end.
const HALF: usize = 512 * 1024;
const LOGS_KEPT: usize = 100;
const CHUNK: usize = 64 * 1024;
/// How long to wait for the end of the output, which a detached process can hold open.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);

/// Starts copying `output` into a new log. Await the result once the program has gone.
pub fn keep(
    dir: PathBuf,
    due: Timestamp,
    mut output: impl Read + Send + 'static,
) -> impl Future<Output = ()> {
    let (done, finished) = tokio::sync::oneshot::channel::<()>();
    // It has a thread of its own, so that heavy output or a slow disk does not delay other jobs.
    let thread = std::thread::Builder::new().name("job-log".to_owned()).spawn(move || {
        if let Err(error) = create(&dir, due).and_then(|file| copy(&mut output, file)) {
            tracing::warn!(folder = %dir.display(), %error, "a job's log cannot be written");
            // The program goes on, and must not find its pipe closed.
            let _ = io::copy(&mut output, &mut io::sink());
        }
        drop(done);
    });
    if let Err(error) = thread {
        tracing::warn!(%error, "a job's output cannot be read");
    }
    async {
        let _ = tokio::time::timeout(OUTPUT_TIMEOUT, finished).await;
    }
}

/// The newest log in `dir` or, given `due`, the log of the run that was due then.
pub fn read(dir: &Path, due: Option<Timestamp>) -> io::Result<Option<String>> {
    if !dir.exists() {
        return Ok(None);
    }
    let read = |(_, file)| {
        Ok(fs::read(file)?.split_inclusive(|&byte| byte == b'\n').map(decode).collect())
    };
    let ending = due.map(name_ending).unwrap_or_default();
    let is_wanted = |(_, file): &(u64, PathBuf)| file.to_string_lossy().ends_with(&ending);
    list(dir)?.into_iter().rfind(is_wanted).map(read).transpose()
}

/// One line as text. On Japanese Windows, programs and the system's own messages use CP932.
fn decode(line: &[u8]) -> Cow<'_, str> {
    let cp932 = || SHIFT_JIS.decode_without_bom_handling_and_without_replacement(line);
    let text = str::from_utf8(line).ok().map(Cow::from).or_else(cp932);
    text.unwrap_or_else(|| String::from_utf8_lossy(line))
}

/// What follows the number in the name of a run's log. Runs by hand can be due in the same second.
fn name_ending(due: Timestamp) -> String {
    due.strftime("-%Y%m%dT%H%M%S%.fZ.log").to_string()
}

/// Lists the logs, oldest first. They are numbered, because the clock can go back.
fn list(dir: &Path) -> io::Result<Vec<(u64, PathBuf)>> {
    let numbered = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let (number, _) = name.to_str()?.strip_suffix("Z.log")?.split_once('-')?;
        Some((number.parse().ok()?, entry.path()))
    };
    let mut logs: Vec<_> = fs::read_dir(dir)?.flatten().filter_map(numbered).collect();
    logs.sort();
    Ok(logs)
}

fn create(dir: &Path, due: Timestamp) -> io::Result<File> {
    fs::create_dir_all(dir)?;
    let logs = list(dir)?;
    for (_, old) in logs.iter().rev().skip(LOGS_KEPT - 1) {
        // One that is open in a viewer may refuse; it goes next time.
        let _ = fs::remove_file(old);
    }
    let number = logs.last().map_or(1, |(number, _)| number.saturating_add(1));
    File::create(dir.join(format!("{number:06}{}", name_ending(due))))
}

fn copy(output: &mut impl Read, file: impl Write) -> io::Result<()> {
    let mut log = Capped { file, room: HALF, tail: VecDeque::new(), left_out: 0 };
    let mut chunk = vec![0; CHUNK];
    let mut unfinished = Vec::new();
    loop {
        let count = match output.read(&mut chunk) {
            Ok(0) => break,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            other => other?,
        };
        unfinished.extend(&chunk[..count]);
        // Only whole lines are written, so that no secret is split between two writes.
        let end = match unfinished.iter().rposition(|byte| b"\r\n".contains(byte)) {
            Some(last) => last + 1,
            None if unfinished.len() > HALF => unfinished.len(),
            None => continue,
        };
        log.write(unfinished.drain(..end).as_slice())?;
        if log.left_out > 0 {
            // Heavy output is slowed down, so that it does not take a whole processor.
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    log.write(&unfinished)?;
    log.finish()
}

/// Writes the start as it comes, and holds the latest part of the rest until the end.
struct Capped<W> {
    file: W,
    room: usize,
    tail: VecDeque<u8>,
    left_out: u64,
}

impl<W: Write> Capped<W> {
    fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        let mut clean = Vec::with_capacity(lines.len());
        for part in lines.utf8_chunks() {
            clean.extend(redact(part.valid()).as_bytes());
            clean.extend(part.invalid());
        }
        let (head, rest) = clean.split_at(clean.len().min(self.room));
        self.room -= head.len();
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(HALF);
        self.tail.drain(..excess);
        self.left_out = self.left_out.saturating_add(excess as u64);
        self.file.write_all(head)
    }

    fn finish(mut self) -> io::Result<()> {
        if self.left_out > 0 {
            writeln!(self.file, "\n[mamori: {} bytes left out]", self.left_out)?;
        }
        self.file.write_all(self.tail.make_contiguous())
    }
}

#[cfg(test)]
mod tests {
    use mamori_core::config::Secret;

    use super::*;

    #[test]
    fn a_secret_that_arrives_in_two_pieces_is_removed() {
        Secret::new("hunter2-hunter2");
        let mut log = Vec::new();
        copy(&mut b"\x93\xfa key=hunter2-".chain(&b"hunter2\nend"[..]), &mut log).unwrap();
        assert_eq!(log, b"\x93\xfa key=[secret]\nend");
    }

    #[test]
    fn each_line_is_read_as_utf_8_or_else_cp932() {
        let dir = tempfile::tempdir().unwrap();
        let output = ["約定\n".as_bytes(), b"\x93\xfa\x96\x7b\x87\x40\r\n\xff!"].concat();
        create(dir.path(), Timestamp::UNIX_EPOCH).unwrap().write_all(&output).unwrap();
        assert_eq!(read(dir.path(), None).unwrap().unwrap(), "約定\n日本①\r\n\u{fffd}!");
    }

    #[test]
    fn old_logs_go_and_the_latest_is_found_even_if_the_clock_went_back() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("1-notes.txt"), "mine").unwrap();
        for run in 0..120 {
            let due = Timestamp::from_second(1_800_000_000 - run).unwrap();
            write!(create(dir.path(), due).unwrap(), "run {run}").unwrap();
        }
        assert_eq!(list(dir.path()).unwrap().len(), LOGS_KEPT);
        assert_eq!(read(dir.path(), None).unwrap().unwrap(), "run 119");
        let log_of = |run: i64| read(dir.path(), Timestamp::from_second(1_800_000_000 - run).ok());
        assert_eq!(log_of(50).unwrap().unwrap(), "run 50");
        assert_eq!(log_of(0).unwrap(), None);
        assert!(dir.path().join("1-notes.txt").exists());
    }
}
