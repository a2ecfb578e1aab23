//! Secrets are wiped when they are dropped, and still redacted afterwards.

#![allow(clippy::unwrap_used)]

use mamori_core::config::{Secret, redact};
use proptest::prelude::*;

/// Whether the end of `text` is still where it was, once `keeper` is dropped.
#[cfg(target_os = "linux")]
fn survives<T>(keeper: T, text: impl Fn(&T) -> &[u8]) -> bool {
    use std::os::unix::fs::FileExt;

    // The allocator writes over the start of a block that is freed, so only its end can tell.
    let end: &[u8; 16] = text(&keeper).last_chunk().unwrap();
    let (address, before) = (end.as_ptr().addr() as u64, *end);
    let own_memory = std::fs::File::open("/proc/self/mem").unwrap();
    let mut after = [0; 16];
    drop(keeper);
    own_memory.read_exact_at(&mut after, address).unwrap();
    after == before
}

#[test]
#[cfg(target_os = "linux")]
fn a_secret_its_header_and_a_secret_url_are_wiped() {
    use mamori_core::config::SecretUrl;

    let text = format!("https://127.0.0.1/{}", "0123456789".repeat(6));
    assert!(survives(text.clone(), String::as_bytes), "this test cannot see freed memory");

    assert!(!survives(Secret::new(&text), |secret| secret.expose().as_bytes()));
    let header = Secret::new(&text).header("Bearer ").unwrap();
    assert_eq!(header, format!("Bearer {text}"));
    assert_eq!(format!("{header:?}"), "Sensitive");
    assert!(!survives(header, |header| header.as_bytes()));
    let url = SecretUrl::try_from(Secret::new(&text)).unwrap();
    assert!(!survives(url, |url| url.expose().as_str().as_bytes()));
    assert_eq!(redact(&text), "[secret]");
}

proptest! {
    #[test]
    fn redacting_replaces_every_occurrence_and_nothing_else(text in "(k鍵k|k|鍵| ){0,12}") {
        drop(Secret::new("k鍵k"));
        prop_assert_eq!(redact(&text), text.replace("k鍵k", "[secret]"));
    }
}
