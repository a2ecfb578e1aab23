//! How a caller shows Alpaca its key and secret.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, header};
use mamori_core::config::Secret;
use mamori_core::keys::{Keys, Login};

pub const KEY_HEADER: HeaderName = HeaderName::from_static("apca-api-key-id");
pub const SECRET_HEADER: HeaderName = HeaderName::from_static("apca-api-secret-key");

/// Whether a caller proves that it holds this key and secret.
pub fn holds(headers: &HeaderMap, key: &Secret, secret: &Secret) -> bool {
    with_offered(headers, |id, proof| key.matches(id) & secret.matches(proof)).unwrap_or(false)
}

/// What a caller's credentials are, if it has any.
pub fn login(headers: &HeaderMap, keys: &Keys) -> Option<Login> {
    with_offered(headers, |id, proof| keys.check(id, proof))
}

/// Reads a key and a secret in either way that Alpaca takes. An OAuth token is a key alone.
fn with_offered<T>(headers: &HeaderMap, check: impl FnOnce(&[u8], &[u8]) -> T) -> Option<T> {
    let Some(authorization) = headers.get(header::AUTHORIZATION) else {
        let proof = headers.get(SECRET_HEADER).map_or(&[][..], |proof| proof.as_bytes());
        return Some(check(headers.get(KEY_HEADER)?.as_bytes(), proof));
    };
    let authorization = authorization.to_str().unwrap_or_default();
    let (scheme, login) = authorization.split_once(' ').unwrap_or_default();
    if !scheme.eq_ignore_ascii_case("basic") {
        return Some(check(login.as_bytes(), b""));
    }
    let login = BASE64_STANDARD.decode(login.trim()).unwrap_or_default();
    let (id, proof) =
        str::from_utf8(&login).unwrap_or_default().split_once(':').unwrap_or_default();
    Some(check(id.as_bytes(), proof.as_bytes()))
}
