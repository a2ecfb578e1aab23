//! A bot's command, and whether a hook can get into it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use mamori_scheduler::Program;

/// Programs that are not scripts, and that run Python or Node or hand their variables on to them.
const RUNNERS: [&str; 27] = [
    "bash",
    "caffeinate",
    "cmd",
    "conda",
    "dash",
    "env",
    "hatch",
    "mamba",
    "micromamba",
    "nice",
    "node",
    "nodejs",
    "nohup",
    "pdm",
    "pipenv",
    "pixi",
    "pnpm",
    "poetry",
    "powershell",
    "pwsh",
    "sh",
    "stdbuf",
    "time",
    "timeout",
    "uv",
    "uvx",
    "zsh",
];
const SCRIPT_EXTENSIONS: [&str; 7] = ["py", "js", "mjs", "cjs", "ts", "mts", "sh"];
/// How much of a script is read for its first line.
const FIRST_LINE_LIMIT: u64 = 512;

pub struct Bot {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

impl Bot {
    /// Fails if it can be seen that no hook would run.
    pub fn new(command: Vec<OsString>) -> Result<Self> {
        let (name, arguments) = command.split_first().context("give the bot's command")?;
        let program = find(name)
            .with_context(|| format!("no program called {} can be run", name.display()))?;
        let interpreter = interpreter_of(&program);
        let is_batch = ["bat", "cmd"].iter().any(|it| has_extension(&program, it));
        let stem = stem(name);
        if interpreter.is_none() && !is_batch && !is_python(&stem) && !RUNNERS.contains(&&*stem) {
            bail!(
                "{} is not Python, Node or a script, so its calls cannot be redirected; give it \
                 the drop-in port's URL and a key from `mamori key` instead",
                name.display()
            );
        }
        let first_line =
            interpreter.iter().flat_map(|line| line.split_whitespace()).map(OsStr::new);
        let words: Vec<_> = first_line.chain(command.iter().map(OsString::as_os_str)).collect();
        if let Some(option) = option_that_skips_the_hook(&words) {
            bail!("with -{option} Python skips mamori's hook, and would go unguarded; remove it");
        }
        Ok(Self { program, arguments: arguments.to_vec() })
    }

    /// The first of its arguments that names a script.
    pub fn script(&self) -> Option<&Path> {
        let is_script = |word: &&Path| SCRIPT_EXTENSIONS.iter().any(|it| has_extension(word, it));
        self.arguments.iter().map(Path::new).find(is_script)
    }

    /// The name of its script or module, or else of its program, as a service may be called.
    pub fn name(&self) -> String {
        let arguments = || self.arguments.iter().map(Path::new);
        let script = self.script().and_then(Path::file_stem);
        let module = || arguments().skip_while(|word| *word != Path::new("-m")).nth(1);
        let name = script.or_else(|| module()?.file_name()).or(self.program.file_stem());
        let name = name.unwrap_or_default().to_string_lossy();
        name.replace(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_', "-")
    }
}

/// The file that a job would start for this name.
fn find(name: &OsStr) -> Option<PathBuf> {
    let (arguments, launcher, env_file, variables, log_dir) = Default::default();
    let (program, cwd) = (name.into(), ".".into());
    Program { program, arguments, launcher, cwd, env_file, variables, log_dir }.find().ok()
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

/// What follows the `#!` of a script.
fn interpreter_of(program: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(program).ok()?.take(FIRST_LINE_LIMIT).read_to_end(&mut start).ok()?;
    Some(String::from_utf8_lossy(start.strip_prefix(b"#!")?).lines().next()?.to_owned())
}

/// A program's name in lower case, without its folder or `.exe`.
fn stem(program: &OsStr) -> String {
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".exe").to_owned()
}

fn is_python(stem: &str) -> bool {
    let name = stem.trim_end_matches(|c: char| c.is_ascii_digit() || ".tw".contains(c));
    ["python", "py", "pypy"].contains(&name)
}

/// Python's `-I`, `-E` or `-S`, if the first Python among these words is given one.
fn option_that_skips_the_hook(words: &[&OsStr]) -> Option<char> {
    let after_python = words.iter().skip_while(|word| !is_python(&stem(word))).skip(1);
    let mut words = after_python.map(|word| word.to_string_lossy());
    while let Some(word) = words.next() {
        for (at, letter) in word.strip_prefix('-')?.char_indices() {
            match letter {
                'I' | 'E' | 'S' => return Some(letter),
                // What follows belongs to the bot.
                'c' | 'm' => return None,
                // Its value is the rest of this word, or else the next word.
                'W' | 'X' => {
                    if at + 2 == word.len() {
                        words.next();
                    }
                    break;
                }
                _ => {}
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pythons_own_options_can_skip_the_hook() {
        for (command, expected) in [
            ("python -I bot.py", Some('I')),
            ("/usr/bin/python3.12 -uE bot.py", Some('E')),
            ("uv run python -X utf8 -S bot.py", Some('S')),
            ("py.exe -3 -I bot.py", Some('I')),
            ("python -u bot.py -S", None),
            ("python -m bot -I", None),
            ("python -Wignore::ImportWarning bot.py", None),
            ("env -S node bot.js", None),
        ] {
            let words: Vec<_> = command.split(' ').map(OsStr::new).collect();
            assert_eq!(option_that_skips_the_hook(&words), expected, "{command}");
        }
    }

    #[test]
    fn a_bot_is_named_after_its_script() {
        for (command, expected) in [
            ("python -u bots/mean_reversion.py --config a.js", "mean_reversion"),
            ("python -m desk.trend", "desk-trend"),
            ("uv run grid.v2.py", "grid-v2"),
            ("./start.sh", "start"),
        ] {
            let mut words = command.split(' ').map(OsString::from);
            let bot = Bot { program: words.next().unwrap().into(), arguments: words.collect() };
            assert_eq!(bot.name(), expected);
        }
    }
}
