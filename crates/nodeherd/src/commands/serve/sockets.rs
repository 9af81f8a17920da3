//! Where the server listens, and with what certificate.

use std::fs::{DirBuilder, Permissions};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use nodeherd_api::Listener;
use nodeherd_api::tls::Identity;
use reqwest::Url;
use tokio::net::{TcpListener, UnixListener};

use crate::data_dir::{DataDir, read_text};

const CERTIFICATE: &str = "server.crt";
const KEY: &str = "server.key";

#[derive(clap::Args)]
pub struct Sockets {
    /// Where to serve plain HTTP
    #[arg(long, default_value = "127.0.0.1:9511", value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,

    /// Allow --listen beyond loopback, where tokens cross the network in the clear
    #[arg(long)]
    insecure_http: bool,

    /// Where to serve HTTPS
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen_tls: Option<SocketAddr>,

    /// The certificate chain for HTTPS [default: a self-signed server.crt in the data directory]
    #[arg(long, requires_all = ["tls_key", "listen_tls"], value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// The key of --tls-cert
    #[arg(long, requires = "tls_cert", value_name = "FILE")]
    tls_key: Option<PathBuf>,

    /// The URL at which others reach this server; a self-signed certificate names its host
    #[arg(long, value_name = "URL")]
    advertise_url: Option<Url>,
}

/// The sockets of a server.
pub struct Bound {
    pub listeners: Vec<Listener>,
    /// The URL at which others are to reach it.
    pub url: String,
    /// What it presents over TLS.
    pub identity: Option<Identity>,
}

fn host_of(url: &Url) -> Option<String> {
    Some(url.host_str()?.trim_matches(['[', ']']).into())
}

/// Where to listen so as to answer at a URL.
fn address_of(url: &Url) -> SocketAddr {
    let ip = host_of(url).and_then(|host| host.replace("localhost", "127.0.0.1").parse().ok());
    SocketAddr::new(ip.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), url.port().unwrap_or(443))
}

/// `HOST:PORT`, or `:PORT` for every address.
pub(super) fn address(text: &str) -> Result<SocketAddr, String> {
    let whole = if text.starts_with(':') {
        format!("0.0.0.0{text}")
    } else {
        text.replace("localhost:", "127.0.0.1:")
    };
    whole.parse().map_err(|_| "write an address and a port, such as 127.0.0.1:9511".into())
}

pub(super) async fn tcp(address: SocketAddr, scheme: &str) -> Result<(TcpListener, String)> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let url = format!("{scheme}://{}", listener.local_addr()?);
    tracing::info!("listening on {url}");
    Ok((listener, url))
}

/// Whoever can connect is the admin, so the socket is made out of reach and moved in with its mode set.
fn unix(directory: &DataDir) -> Result<UnixListener> {
    let staging = directory.file("new");
    let bind = || -> Result<UnixListener> {
        std::fs::remove_file(staging.join("s")).ok();
        std::fs::remove_dir(&staging).ok();
        DirBuilder::new().mode(0o700).create(&staging)?;
        let (path, _held) = directory.short_path("new/s")?;
        let listener = UnixListener::bind(&path)?;
        std::fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        std::fs::rename(&path, directory.socket())?;
        std::fs::remove_dir(&staging)?;
        Ok(listener)
    };
    bind().with_context(|| format!("cannot listen on {}", directory.socket().display()))
}

pub(super) fn host_name() -> Option<String> {
    nodeherd_drivers::host::name().filter(|name| rustls::pki_types::DnsName::try_from(name.as_str()).is_ok())
}

impl Sockets {
    /// Binds every socket.
    pub async fn bind(&self, directory: &DataDir, webhook: Option<&Url>) -> Result<Bound> {
        if !self.listen.ip().is_loopback() && !self.insecure_http {
            bail!(
                "plain HTTP on {} would send tokens in the clear; use --listen-tls, or insist with --insecure-http",
                self.listen
            );
        }
        let (plain, mut url) = tcp(self.listen, "http").await?;
        let mut listeners = vec![Listener::Tcp(plain)];
        let mut served = None;
        if let Some(address) = self.listen_tls.or(webhook.map(address_of)) {
            let identity = self.identity(directory, address, webhook)?;
            if let Some(host) = webhook.and_then(host_of).filter(|host| !identity.covers(host)) {
                bail!("--tls-cert is not valid for {host}, so no API server would call the webhook");
            }
            let config = identity.server_config()?;
            served = Some(identity);
            let (listener, own) = tcp(address, "https").await?;
            url = match host_name().filter(|_| address.ip().is_unspecified()) {
                Some(name) => format!("https://{name}:{}", listener.local_addr()?.port()),
                None => own,
            };
            listeners.push(Listener::Tls(listener, config));
        }
        listeners.push(Listener::Unix(unix(directory)?));
        let url = self.advertise_url.as_ref().map_or(url, |url| url.as_str().trim_end_matches('/').into());
        Ok(Bound { listeners, url, identity: served })
    }

    /// The given certificate, or our own. That is made anew only if it lacks a name that was asked for,
    /// since clients have been told to trust it.
    fn identity(&self, directory: &DataDir, address: SocketAddr, webhook: Option<&Url>) -> Result<Identity> {
        let read = |certificate: &PathBuf, key: &PathBuf| {
            anyhow::Ok(Identity { certificate: read_text(certificate)?, key: read_text(key)? })
        };
        if let Some((certificate, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            return read(certificate, key);
        }
        let advertised = self.advertise_url.iter().chain(webhook).filter_map(host_of);
        let mut names: Vec<_> =
            advertised.chain((!address.ip().is_unspecified()).then(|| address.ip().to_string())).collect();
        if directory.file(CERTIFICATE).exists() {
            let own = read(&directory.file(CERTIFICATE), &directory.file(KEY))?;
            if names.iter().all(|name| own.covers(name)) {
                return Ok(own);
            }
            std::fs::remove_file(directory.file(CERTIFICATE))?;
        }
        names.extend(["localhost", "127.0.0.1", "::1"].map(String::from).into_iter().chain(host_name()));
        let identity = Identity::self_signed(names)?;
        directory.write_private(KEY, &identity.key)?;
        directory.write_private(CERTIFICATE, &identity.certificate)?;
        tracing::info!(
            "made a self-signed certificate; clients trust it by {}",
            directory.file(CERTIFICATE).display()
        );
        Ok(identity)
    }
}
