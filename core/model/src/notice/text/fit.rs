//! Shortening a text to a chat service's limit.

use std::fmt;

use super::clip;

/// A notice in plain words. It may hold a chat service's markup, which a notifier must disarm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text {
    /// One line that says what happened. Any name in it comes from the config.
    pub title: String,
    /// The details, and what to do.
    pub lines: Vec<String>,
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.title)?;
        self.lines.iter().try_for_each(|line| write!(f, "\n{line}"))
    }
}

impl Text {
    /// The text in at most `limit`, where each character counts as `width` says. Only the longest
    /// lines are cut, so that a long list never crowds out what to do.
    pub fn fit(&self, limit: usize, width: impl Fn(char) -> usize) -> String {
        let lines: Vec<_> = [&self.title].into_iter().chain(&self.lines).collect();
        let mut widths: Vec<usize> =
            lines.iter().map(|line| line.chars().map(&width).sum()).collect();
        widths.sort_unstable();
        let mut room = limit.saturating_sub(self.lines.len() * width('\n'));
        let mut longest = usize::MAX;
        for (shorter, &line) in widths.iter().enumerate() {
            let share = room / (widths.len() - shorter);
            if line > share {
                longest = share;
                break;
            }
            room -= line;
        }
        let lines: Vec<_> = lines.into_iter().map(|line| clip(line, longest, &width)).collect();
        clip(&lines.join("\n"), limit, width).into_owned()
    }
}
