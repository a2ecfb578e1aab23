//! The optional encryption: RSA for the handshake, then AES under the key that it hands over.

use std::sync::Arc;

use aes::Aes128;
use aes::cipher::block_padding::{NoPadding, Pkcs7, ZeroPadding};
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyInit, KeyIvInit};
use bytes::Bytes;
use mamori_core::{Cause, Fault};
use rsa::PrivateKey;
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::traits::PublicKeyParts;
use sha1::{Digest, Sha1};

use crate::frame::Frame;
use crate::wire::session::{Welcome, algorithm};

const BLOCK: usize = 16;
const RSA_PLAIN: usize = 100;
const RSA_SEALED: usize = 128;
/// A handshake is one or two pieces, and each costs a private-key operation.
const RSA_PIECES: usize = 8;

/// The private key that OpenD and its clients share.
#[derive(Clone, PartialEq)]
pub struct RsaKey(Arc<PrivateKey>);

impl RsaKey {
    /// Reads the only kind of key that OpenD takes. The error says how to make one.
    pub fn from_pem(pem: &str) -> Result<Self, &'static str> {
        let key = PrivateKey::from_pkcs1_pem(pem.trim_start_matches('\u{feff}').trim());
        key.ok().filter(|key| key.size() == RSA_SEALED).map(|key| Self(Arc::new(key))).ok_or(
            "not a 1024-bit PKCS#1 key without a passphrase; use OpenD's own key file, \
             or make one for both with `openssl genrsa -traditional 1024`",
        )
    }
}

/// How bodies are written on one connection.
#[derive(Clone)]
pub enum Cipher {
    Plain,
    /// For the handshake alone.
    Rsa(RsaKey),
    /// ECB, padded with zeros, then a clear block that ends in the length of the last one.
    Futu([u8; BLOCK]),
    Ecb([u8; BLOCK]),
    /// Every frame starts from the same IV.
    Cbc([u8; BLOCK], [u8; BLOCK]),
}

impl Cipher {
    /// The cipher of a handshake.
    pub fn of_handshake(key: Option<&RsaKey>) -> Self {
        key.cloned().map_or(Self::Plain, Self::Rsa)
    }

    /// The cipher that follows this handshake, in which the client asked for `wanted`.
    pub fn then(&self, wanted: Option<i32>, welcome: &Welcome) -> Option<Self> {
        let block = |text: &str| text.as_bytes().try_into().ok();
        match (self, wanted.unwrap_or(algorithm::FUTU), &welcome.iv) {
            (Self::Plain, ..) | (_, algorithm::NONE, _) => Some(Self::Plain),
            (_, algorithm::CBC, Some(iv)) => Some(Self::Cbc(block(&welcome.key)?, block(iv)?)),
            // An OpenD too old for CBC sends no IV.
            (_, algorithm::FUTU | algorithm::CBC, _) => block(&welcome.key).map(Self::Futu),
            (_, algorithm::ECB, _) => block(&welcome.key).map(Self::Ecb),
            _ => None,
        }
    }

    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Plain)
    }

    /// The frame that carries `plain`.
    pub fn seal(&self, id: u32, serial: u32, plain: Bytes) -> Result<Frame, Fault> {
        let digest = Sha1::digest(&plain).into();
        let body = match self {
            Self::Plain => plain,
            Self::Rsa(RsaKey(key)) => {
                let seal = |piece| key.as_public_key().pkcs1v15_encrypt(piece);
                let pieces: Result<Vec<_>, _> = plain.chunks(RSA_PLAIN).map(seal).collect();
                pieces
                    .map_err(|error| Fault::not_sent(Cause::Misconfigured, error))?
                    .concat()
                    .into()
            }
            Self::Futu(key) => {
                let cipher = ecb::Encryptor::<Aes128>::new(key.into());
                let mut sealed = cipher.encrypt_padded_vec::<ZeroPadding>(&plain);
                sealed.extend(((plain.len() % BLOCK) as u128).to_be_bytes());
                sealed.into()
            }
            Self::Ecb(key) => {
                ecb::Encryptor::<Aes128>::new(key.into()).encrypt_padded_vec::<Pkcs7>(&plain).into()
            }
            Self::Cbc(key, iv) => {
                let cipher = cbc::Encryptor::<Aes128>::new(key.into(), iv.into());
                cipher.encrypt_padded_vec::<Pkcs7>(&plain).into()
            }
        };
        Ok(Frame { id, serial, digest, body, ..Frame::default() })
    }

    /// What `frame` carries, if it was sealed with this cipher and arrived whole.
    pub fn open(&self, frame: &Frame) -> Option<Bytes> {
        self.decrypt(&frame.body).filter(|plain| Sha1::digest(plain)[..] == frame.digest)
    }

    fn decrypt(&self, sealed: &Bytes) -> Option<Bytes> {
        let plain = match self {
            Self::Plain => return Some(sealed.clone()),
            Self::Rsa(_) if sealed.len() > RSA_PIECES * RSA_SEALED => return None,
            Self::Rsa(RsaKey(key)) => {
                let open = |piece| key.pkcs1v15_decrypt(piece).ok();
                sealed.chunks(RSA_SEALED).map(open).collect::<Option<Vec<_>>>()?.concat()
            }
            Self::Futu(key) => {
                let (blocks, &[.., last]) = sealed.split_last_chunk::<BLOCK>()?;
                let cipher = ecb::Decryptor::<Aes128>::new(key.into());
                let mut plain = cipher.decrypt_padded_vec::<NoPadding>(blocks).ok()?;
                let padding = BLOCK.checked_sub(last.into())? % BLOCK;
                plain.truncate(plain.len().checked_sub(padding)?);
                plain
            }
            Self::Ecb(key) => ecb::Decryptor::<Aes128>::new(key.into())
                .decrypt_padded_vec::<Pkcs7>(sealed)
                .ok()?,
            Self::Cbc(key, iv) => {
                let cipher = cbc::Decryptor::<Aes128>::new(key.into(), iv.into());
                cipher.decrypt_padded_vec::<Pkcs7>(sealed).ok()?
            }
        };
        Some(plain.into())
    }
}
