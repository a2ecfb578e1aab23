//! `.env` files, read so that a password or a Windows path comes through as it was written.
//!
//! A shell's rules would silently drop the `$word` or the quotes in `pa$word` and `pa's's`.

use std::path::Path;

use super::ConfigError;
use super::source::{Variables, file_error, read_text};

/// Reads `NAME=value` lines.
///
/// A value may be in quotes, and then span lines. Outside single quotes, `${NAME}` is an earlier
/// entry or a variable. In double quotes, `\n`, `\"` and `\\` are escapes. Nothing else is special.
pub fn read_env_file(file: &Path) -> Result<Variables, ConfigError> {
    let text = read_text(file)?.replace("\r\n", "\n");
    let mut variables = Variables::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let after = match rest.strip_prefix('#') {
            Some(comment) => first_line(comment).1,
            None => entry(rest, &mut variables).map_err(|problem| {
                let line = text[..text.len() - rest.len()].matches('\n').count() + 1;
                file_error(file, format!("line {line} {problem}"))
            })?,
        };
        rest = after.trim_start();
    }
    Ok(variables)
}

/// Reads the entry at the start of `text`, and returns what follows. No error quotes any of it.
fn entry<'a>(text: &'a str, variables: &mut Variables) -> Result<&'a str, &'static str> {
    let text = text.strip_prefix("export ").unwrap_or(text);
    let named = text.split_once('=').map(|(name, rest)| (name.trim_matches([' ', '\t']), rest));
    let (name, written) =
        named.filter(|(name, _)| is_name(name)).ok_or("is not an entry; write NAME=value")?;

    let start = written.trim_start_matches([' ', '\t']);
    let (value, rest) = if let Some(quoted) = start.strip_prefix('\'') {
        let (value, rest) = quoted.split_once('\'').ok_or(UNCLOSED)?;
        (value.to_owned(), rest)
    } else if let Some(quoted) = start.strip_prefix('"') {
        let (value, rest) = unescape(quoted).ok_or(UNCLOSED)?;
        (expand(&value, variables)?, rest)
    } else {
        let line = first_line(written).0;
        let comment = [" #", "\t#"].iter().filter_map(|mark| line.find(mark)).min();
        let (value, rest) = written.split_at(comment.unwrap_or(line.len()));
        (expand(value.trim(), variables)?, rest)
    };
    let (tail, rest) = first_line(rest);
    if !tail.trim().is_empty() && !tail.trim().starts_with('#') {
        return Err("goes on after its closing quote; put the whole value in one pair of quotes");
    }
    variables.insert(name.to_owned(), value);
    Ok(rest)
}

const UNCLOSED: &str = "opens a quote that is never closed; close it";

/// The text up to the closing double quote, and what follows that.
fn unescape(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => match chars.next()? {
                'n' => value.push('\n'),
                escaped @ ('"' | '\\') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
}

fn expand(text: &str, earlier: &Variables) -> Result<String, &'static str> {
    let mut parts = text.split("${");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.try_fold(start, |done, part| {
        let (name, rest) = part.split_once('}').filter(|(name, _)| is_name(name)).unzip();
        let value = name.and_then(|name| earlier.get(name).cloned().or(std::env::var(name).ok()));
        let unset = "has a ${NAME} that is not set; set it, or put the value in single quotes";
        Ok(done + &value.ok_or(unset)? + rest.unwrap_or_default())
    })
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}
