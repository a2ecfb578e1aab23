//! Which servers are trusted.
//!
//! A certificate that is made as PostgreSQL's manual says fails the usual checks: it lists no
//! alternative name, and is an authority's or of version 1. So a server is also trusted if the
//! user has given its very certificate, and it proves that it has the key.

use std::path::Path;
use std::sync::Arc;

use mamori_core::store::StoreError;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use crate::Result;

/// How to make a server's certificate trusted.
pub const GIVE_CERTIFICATE: &str =
    "copy the server's own certificate (server.crt) here, and give the URL sslrootcert=FILE";

pub enum Trust<'a> {
    /// The connection is plain.
    Nobody,
    System,
    /// The servers and authorities whose certificates are in this PEM file.
    File(&'a Path),
}

pub fn connector(trust: Trust<'_>) -> Result<MakeRustlsConnect> {
    let unusable = |error: Error| {
        StoreError(format!("TLS to PostgreSQL cannot be set up ({error}); {GIVE_CERTIFICATE}"))
    };
    let provider = Arc::new(aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(unusable)?;
    let builder = match trust {
        Trust::Nobody => builder.with_root_certificates(RootCertStore::empty()),
        Trust::System => builder.with_platform_verifier().map_err(unusable)?,
        Trust::File(file) => {
            let verifier = GivenCertificates::read(file, provider)?;
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        }
    };
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

#[derive(Debug)]
struct GivenCertificates {
    given: Vec<CertificateDer<'static>>,
    /// The usual checks, with those certificates as the authorities.
    usual: Arc<WebPkiServerVerifier>,
    provider: Arc<CryptoProvider>,
}

impl GivenCertificates {
    fn read(file: &Path, provider: Arc<CryptoProvider>) -> Result<Self> {
        let given = CertificateDer::pem_file_iter(file).into_iter().flatten();
        let given: Vec<_> = given.map_while(Result::ok).collect();
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(given.iter().cloned());
        let usual =
            WebPkiServerVerifier::builder_with_provider(authorities.into(), provider.clone());
        let usual = usual.build().map_err(|_| {
            StoreError(
                "no certificate can be read from the PostgreSQL URL's sslrootcert; \
                 give the full path of a PEM file"
                    .into(),
            )
        })?;
        Ok(Self { given, usual, provider })
    }

    fn has(&self, certificate: &CertificateDer<'_>) -> bool {
        self.given.iter().any(|given| given.as_ref() == certificate.as_ref())
    }
}

impl ServerCertVerifier for GivenCertificates {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.has(certificate) {
            return Ok(ServerCertVerified::assertion());
        }
        self.usual.verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if !self.has(certificate) {
            return self.usual.verify_tls13_signature(message, certificate, signature);
        }
        // The usual check cannot read the key from a certificate of version 1.
        let key = Certificate::from_der(certificate)
            .and_then(|parsed| parsed.tbs_certificate.subject_public_key_info.to_der())
            .map_err(|_| CertificateError::BadEncoding)?;
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &key.into(), signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
