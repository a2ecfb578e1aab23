//! Cutting text short, so that its reader sees where.

use std::borrow::Cow;

/// `text` cut to at most `limit`, with `…` where it was cut. Each character counts as `width` says.
pub fn clip(text: &str, limit: usize, width: impl Fn(char) -> usize) -> Cow<'_, str> {
    if text.chars().map(&width).sum::<usize>() <= limit {
        return text.into();
    }
    let mut used = width('…');
    let kept = text.chars().take_while(|&c| {
        used += width(c);
        used <= limit
    });
    kept.chain(['…']).collect()
}
