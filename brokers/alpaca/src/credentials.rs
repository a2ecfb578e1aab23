//! How a caller shows Alpaca its key and secret.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, header};
use mamori_core::config::Secret;

pub const KEY_HEADER: HeaderName = HeaderName::from_static("apca-api-key-id");
pub const SECRET_HEADER: HeaderName = HeaderName::from_static("apca-api-secret-key");

/// Whether a caller proves that it holds this key and secret, in either way that Alpaca takes.
pub fn holds(headers: &HeaderMap, key: &Secret, secret: &Secret) -> bool {
    let proves = |id: &[u8], proof: &[u8]| key.matches(id) & secret.matches(proof);
    let Some(authorization) = headers.get(header::AUTHORIZATION) else {
        let pair = headers.get(KEY_HEADER).zip(headers.get(SECRET_HEADER));
        return pair.is_some_and(|(id, proof)| proves(id.as_bytes(), proof.as_bytes()));
    };
    let basic = || {
        let (scheme, login) = authorization.to_str().ok()?.split_once(' ')?;
        let login = String::from_utf8(BASE64_STANDARD.decode(login.trim()).ok()?).ok()?;
        let (id, proof) = login.split_once(':')?;
        Some(scheme.eq_ignore_ascii_case("basic") && proves(id.as_bytes(), proof.as_bytes()))
    };
    basic().unwrap_or(false)
}
