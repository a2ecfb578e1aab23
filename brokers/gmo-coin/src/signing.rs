//! GMO's signature: made afresh for each try, and checked on what bots send.

use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderName, Method};
use jiff::Timestamp;
use mamori_core::clock::between;
use mamori_core::config::Secret;
use mamori_core::transport::Request;
use sha2::Sha256;

pub(crate) const KEY: HeaderName = HeaderName::from_static("api-key");
const TIMESTAMP: HeaderName = HeaderName::from_static("api-timestamp");
const SIGN: HeaderName = HeaderName::from_static("api-sign");

/// How far a caller's timestamp may be from a clock. There is no nonce, so without a bound our
/// fresh signature would revive any request that was ever captured.
pub(crate) const TOLERANCE: Duration = Duration::from_secs(30);

/// An API key and its secret.
pub(crate) struct Credentials {
    key: Secret,
    secret: Secret,
}

/// What a request's headers show of who sent it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signature {
    /// It was signed just now with these credentials.
    Valid,
    /// It has no key.
    Missing,
    /// It has another key.
    OtherKey,
    /// It has this key, and a signature that this secret did not make.
    OtherSecret,
    /// It was signed with these credentials, too long ago.
    Late,
    /// It was signed with these credentials, and is dated in the future.
    Early,
}

impl Credentials {
    pub fn new(key: Secret, secret: Secret) -> Self {
        Self { key, secret }
    }

    /// Adds the three headers to a request whose path begins `/private`.
    pub fn sign(&self, request: &mut Request, now: Timestamp) -> Option<()> {
        let timestamp = now.as_millisecond().to_string();
        let signature = hex::encode(self.mac(&timestamp, request)?.finalize().into_bytes());
        let key = self.key.header("")?;
        let headers = request.headers_mut();
        headers.insert(KEY, key);
        headers.insert(TIMESTAMP, timestamp.try_into().ok()?);
        headers.insert(SIGN, signature.try_into().ok()?);
        Some(())
    }

    /// A caller may date its request by any of these `clocks`, give or take `tolerance`.
    pub fn check(&self, request: &Request, clocks: &[Timestamp], tolerance: Duration) -> Signature {
        let is_late = |time, now| between(time, now) > tolerance;
        let is_fresh = |time, now| !is_late(time, now) && !is_late(now, time);
        match request.headers().get(KEY) {
            None => Signature::Missing,
            Some(key) if !self.key.matches(key) => Signature::OtherKey,
            Some(_) => match self.signed_at(request) {
                None => Signature::OtherSecret,
                Some(time) if clocks.iter().any(|&now| is_fresh(time, now)) => Signature::Valid,
                Some(time) if clocks.iter().any(|&now| is_late(time, now)) => Signature::Late,
                Some(_) => Signature::Early,
            },
        }
    }

    fn signed_at(&self, request: &Request) -> Option<Timestamp> {
        let timestamp = request.headers().get(TIMESTAMP)?.to_str().ok()?;
        let signature = hex::decode(request.headers().get(SIGN)?).ok()?;
        self.mac(timestamp, request)?.verify_slice(&signature).ok()?;
        Timestamp::from_millisecond(timestamp.parse().ok()?).ok()
    }

    /// Neither `/private` nor the query is signed, and only a POST's body is.
    fn mac(&self, timestamp: &str, request: &Request) -> Option<Hmac<Sha256>> {
        let body: &[u8] = if request.method() == Method::POST { request.body() } else { &[] };
        let mac = Hmac::<Sha256>::new_from_slice(self.secret.expose().as_bytes()).ok()?;
        Some(
            mac.chain_update(timestamp)
                .chain_update(request.method().as_str())
                .chain_update(request.uri().path().strip_prefix("/private")?)
                .chain_update(body),
        )
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    const THEN: Timestamp = Timestamp::constant(1_700_000_000, 0);

    fn credentials(key: &str, secret: &str) -> Credentials {
        Credentials::new(Secret::new(key), Secret::new(secret))
    }

    fn ours() -> Credentials {
        credentials("test-api-key", "test-api-secret")
    }

    fn signed(method: &str, uri: &str, body: &'static str) -> Request {
        let mut request =
            http::Request::builder().method(method).uri(uri).body(body.into()).unwrap();
        ours().sign(&mut request, THEN).unwrap();
        request
    }

    /// The expected values are OpenSSL's.
    #[test]
    fn signatures_match_the_five_vectors() {
        let vectors = [
            (
                signed("GET", "/private/v1/activeOrders?symbol=BTC&page=1", ""),
                "d87eddcc8987b6149a404af34fd6b9764a94c77be28dcf89c7b0bef0e3a8a953",
            ),
            (
                signed(
                    "POST",
                    "/private/v1/order",
                    r#"{"symbol": "BTC", "side": "BUY", "executionType": "MARKET", "size": "0.01"}"#,
                ),
                "397da5877ad7cd8e6c5525a2a6c1a365b666b46bc4953b659ff0c327df398bf8",
            ),
            (
                signed(
                    "POST",
                    "/private/v1/order",
                    r#"{"symbol": "USD_JPY", "side": "BUY", "size": "10000", "clientOrderId": "abc123", "executionType": "MARKET"}"#,
                ),
                "002017693720ea9701c9bc868d98c77d29ad5a27e1d0a5ad23e7053ecd690af3",
            ),
            (
                signed("PUT", "/private/v1/ws-auth", r#"{"token": "tok"}"#),
                "667e7364a1177703eede98ad9e03c9c81e762b48ed3cebbcdd3be7faf9f417e6",
            ),
            (
                signed("POST", "/private/v1/ws-auth", ""),
                "78fbfa2b4b6e80b9c71fb25602b48b843a4ce15d89da6f59bb0d62a77e1f9b27",
            ),
        ];
        for (request, expected) in vectors {
            assert_eq!(request.headers()[SIGN], expected, "{}", request.uri());
            assert_eq!(request.headers()[TIMESTAMP], "1700000000000");
            assert_eq!(ours().check(&request, &[THEN], TOLERANCE), Signature::Valid);
        }
    }

    #[test]
    fn only_a_recent_signature_by_the_same_secret_is_proof() {
        let mut request = signed("POST", "/private/v1/order", "{}");
        let at = |seconds| THEN + SignedDuration::from_secs(seconds);
        assert_eq!(ours().check(&request, &[at(30)], TOLERANCE), Signature::Valid);
        assert_eq!(ours().check(&request, &[at(31)], TOLERANCE), Signature::Late);
        assert_eq!(ours().check(&request, &[at(-31)], TOLERANCE), Signature::Early);
        assert_eq!(
            credentials("test-api-key", "other-secret").check(&request, &[THEN], TOLERANCE),
            Signature::OtherSecret
        );
        assert_eq!(
            credentials("other-key", "test-api-secret").check(&request, &[THEN], TOLERANCE),
            Signature::OtherKey
        );

        *request.body_mut() = r#"{"size":"9"}"#.into();
        assert_eq!(ours().check(&request, &[THEN], TOLERANCE), Signature::OtherSecret);
        request.headers_mut().clear();
        assert_eq!(ours().check(&request, &[THEN], TOLERANCE), Signature::Missing);
    }
}
