//! The server's certificates.

use std::sync::Arc;

use nodeherd_control::Control;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme};

/// Why a certificate cannot be made or used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The certificate's PEM is unreadable.
    #[error("the certificate file holds no PEM certificate")]
    Certificate,
    /// The key's PEM is unreadable.
    #[error("the key file holds no unencrypted PEM key")]
    Key,
    /// The two do not go together.
    #[error("the certificate and key are unusable: {0}")]
    Pair(rustls::Error),
    /// A name cannot go into a certificate.
    #[error("cannot make a certificate: {0}")]
    Generate(rcgen::Error),
}

/// A certificate chain and its key, in PEM.
#[derive(Clone)]
pub struct Identity {
    /// The chain.
    pub certificate: String,
    /// The key.
    pub key: String,
}

impl Identity {
    /// Makes a self-signed P-256 certificate for these host names and addresses.
    pub fn self_signed(names: Vec<String>) -> Result<Self, Error> {
        let key = rcgen::KeyPair::generate().map_err(Error::Generate)?;
        let mut params = rcgen::CertificateParams::new(names).map_err(Error::Generate)?;
        params.distinguished_name.push(rcgen::DnType::CommonName, "nodeherd");
        params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
        // Python's strict verification, its default from 3.13, wants this extension.
        params.use_authority_key_identifier_extension = true;
        Ok(Self {
            certificate: params.self_signed(&key).map_err(Error::Generate)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Whether the certificate is valid for this host name or address.
    pub fn covers(&self, name: &str) -> bool {
        let check = || {
            let der = CertificateDer::from_pem_slice(self.certificate.as_bytes()).ok()?;
            let parsed = rustls::server::ParsedCertificate::try_from(&der).ok()?;
            rustls::client::verify_server_name(&parsed, &name.try_into().ok()?).ok()
        };
        check().is_some()
    }

    /// The SHA-256 of the certificate, by which `lxc` pins it.
    pub fn fingerprint(&self) -> Option<String> {
        CertificateDer::from_pem_slice(self.certificate.as_bytes())
            .ok()
            .map(|der| nodeherd_control::hosts::fingerprint(&der))
    }

    /// The certificates alone. People keep the key in the same file, and it must not travel with them.
    pub fn public_pem(&self) -> String {
        const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
        const END: &str = "-----END CERTIFICATE-----";
        let bodies = self.certificate.split(BEGIN).skip(1).filter_map(|rest| rest.split_once(END));
        bodies.map(|(body, _)| [BEGIN, body, END, "\n"].concat()).collect()
    }

    /// The settings with which to serve it.
    pub fn server_config(&self) -> Result<Arc<ServerConfig>, Error> {
        let chain =
            CertificateDer::pem_slice_iter(self.certificate.as_bytes()).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or(Error::Certificate)?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).map_err(|_| Error::Key)?;
        let missing = || Error::Pair(rustls::Error::General("no TLS provider is installed".into()));
        let provider = CryptoProvider::get_default().ok_or_else(missing)?;
        let builder = ServerConfig::builder_with_provider(provider.clone());
        let builder = builder.with_safe_default_protocol_versions().map_err(Error::Pair)?;
        let config = builder
            .with_client_cert_verifier(Arc::new(AnyHolder(provider.signature_verification_algorithms)))
            .with_single_cert(chain, key);
        config.map(Arc::new).map_err(Error::Pair)
    }
}

/// What cluster autoscalers trust. Its key is in the store, so every replica can present a certificate of it.
pub struct Authority(rcgen::CertifiedIssuer<'static, rcgen::KeyPair>);

impl Authority {
    /// This installation's, which is made at first need.
    pub async fn of(control: &Control) -> Result<Self, nodeherd_control::Error> {
        let failed = |error| nodeherd_control::Error::Unavailable(Error::Generate(error).to_string());
        let new = rcgen::KeyPair::generate().map_err(failed)?.serialize_pem();
        let key = rcgen::KeyPair::from_pem(control.autoscaler.authority_key(new).await?.expose())
            .map_err(failed)?;
        let mut params = rcgen::CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::CommonName, "nodeherd autoscaler authority");
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Constrained(0));
        params.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
        rcgen::CertifiedIssuer::self_signed(params, key).map(Self).map_err(failed)
    }

    /// Its certificate, in PEM.
    pub fn certificate(&self) -> String {
        self.0.pem()
    }

    fn sign(
        &self,
        mut params: rcgen::CertificateParams,
        name: &str,
        usage: rcgen::ExtendedKeyUsagePurpose,
    ) -> Result<Identity, Error> {
        let key = rcgen::KeyPair::generate().map_err(Error::Generate)?;
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        params.extended_key_usages = vec![usage];
        params.use_authority_key_identifier_extension = true;
        Ok(Identity {
            certificate: params.signed_by(&key, &self.0).map_err(Error::Generate)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// The settings with which to serve gRPC under these host names and addresses.
    pub fn server_config(&self, names: Vec<String>) -> Result<Arc<ServerConfig>, Error> {
        let params = rcgen::CertificateParams::new(names).map_err(Error::Generate)?;
        let mut config =
            self.sign(params, "nodeherd", rcgen::ExtendedKeyUsagePurpose::ServerAuth)?.server_config()?;
        Arc::make_mut(&mut config).alpn_protocols = vec![b"h2".into()];
        Ok(config)
    }

    /// A certificate for a cluster's autoscaler, which ends as the day `until` begins in UTC.
    pub fn client(&self, cluster: &str, until: jiff::civil::Date) -> Result<Identity, Error> {
        let mut params = rcgen::CertificateParams::default();
        params.not_after = rcgen::date_time_ymd(
            until.year().into(),
            until.month().unsigned_abs(),
            until.day().unsigned_abs(),
        );
        self.sign(params, cluster, rcgen::ExtendedKeyUsagePurpose::ClientAuth)
    }
}

/// Lets a client show any certificate whose key it holds, or none. Whether that certificate is
/// trusted is decided for each request, so that revoking it takes effect at once.
#[derive(Debug)]
struct AnyHolder(WebPkiSupportedAlgorithms);

type Verdict<T> = Result<T, rustls::Error>;

impl ClientCertVerifier for AnyHolder {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Verdict<ClientCertVerified> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        dss: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, cert, dss, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        dss: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, cert, dss, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
