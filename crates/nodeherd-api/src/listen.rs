//! Accepting connections, with limits that a slow or idle client cannot get round.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use nodeherd_control::hosts::fingerprint;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio_rustls::TlsAcceptor;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::credential::ClientCertificate;
use crate::slots::{Slot, Slots};
use crate::{Api, Peer};

/// Connections served at once by one listener. Past it, idle ones give way, and then new ones wait.
const MOST_CONNECTIONS: usize = 512;
/// Calls under way on one connection of an autoscaler.
const MOST_CALLS: u32 = 64;
/// How long a client has for its TLS handshake, and for the head of each request.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client may leave an answer unread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_HEAD: usize = 64 << 10;
/// How long requests under way have to finish once the server is stopping.
const GRACE: Duration = Duration::from_secs(5);

/// A bound socket.
pub enum Listener {
    /// The unix socket, whose callers are admins.
    Unix(UnixListener),
    /// Plain HTTP.
    Tcp(TcpListener),
    /// HTTPS.
    Tls(TcpListener, Arc<rustls::ServerConfig>),
    /// The cluster autoscaler's gRPC, over TLS.
    Autoscaler(TcpListener, Arc<rustls::ServerConfig>),
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Listener {
    async fn accept(&self) -> std::io::Result<Box<dyn Stream>> {
        match self {
            Self::Unix(listener) => Ok(Box::new(listener.accept().await?.0)),
            Self::Tcp(listener) | Self::Tls(listener, _) | Self::Autoscaler(listener, _) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Ok(Box::new(stream))
            }
        }
    }
}

/// Serves until `stop`, then lets the requests under way finish.
pub async fn listen(listener: Listener, api: Api, stop: CancellationToken) {
    let mut slots = Slots::new(MOST_CONNECTIONS, stop.clone());
    let connections = TaskTracker::new();
    let (peer, tls) = match &listener {
        Listener::Unix(_) => (Peer::Local, None),
        Listener::Tcp(_) => (Peer::Tcp, None),
        Listener::Tls(_, config) | Listener::Autoscaler(_, config) => {
            (Peer::Tls, Some(TlsAcceptor::from(config.clone())))
        }
    };
    let is_grpc = matches!(listener, Listener::Autoscaler(..));
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok(stream) => {
                let Some(slot) = stop.run_until_cancelled(slots.take()).await else { break };
                // The stream itself holds the slot, since a websocket outlives its HTTP connection.
                let held = slot.clone();
                let stream = InspectReader::new(stream, move |_: &[u8]| {
                    let _held = &held;
                });
                connections.spawn(connection(
                    Box::new(stream),
                    tls.clone(),
                    peer,
                    is_grpc,
                    api.clone(),
                    slot,
                ));
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    connections.close();
    tokio::time::timeout(GRACE, connections.wait()).await.ok();
}

async fn connection(
    stream: Box<dyn Stream>,
    tls: Option<TlsAcceptor>,
    peer: Peer,
    is_grpc: bool,
    api: Api,
    slot: Arc<Slot>,
) {
    let mut stream = tokio_io_timeout::TimeoutStream::new(stream);
    stream.set_write_timeout(Some(WRITE_TIMEOUT));
    let stream = Box::pin(stream);
    let Some(tls) = tls else { return speak_http(stream, peer, None, api, slot).await };
    let handshake = tokio::time::timeout(HEAD_TIMEOUT, tls.accept(stream));
    if let Some(Ok(Ok(stream))) = slot.close.run_until_cancelled(handshake).await {
        let presented = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let certificate = presented.map(|der| ClientCertificate(fingerprint(der)));
        match certificate {
            Some(certificate) if is_grpc => speak_grpc(stream, certificate, api, slot).await,
            None if is_grpc => {}
            _ => speak_http(stream, peer, certificate, api, slot).await,
        }
    }
}

fn speak_grpc(
    stream: impl Stream + 'static,
    certificate: ClientCertificate,
    api: Api,
    slot: Arc<Slot>,
) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let known = Arc::new((api, certificate, slot.clone()));
        let service = service_fn(|request: http::Request<hyper::body::Incoming>| {
            let known = known.clone();
            async move {
                let (api, ClientCertificate(fingerprint), slot) = &*known;
                let response =
                    crate::autoscaler::answer(&api.control, fingerprint, request.map(axum::body::Body::new))
                        .await;
                slot.set_idle();
                Ok::<_, Infallible>(response)
            }
        });
        let mut http = hyper::server::conn::http2::Builder::new(hyper_util::rt::TokioExecutor::new());
        http.timer(TokioTimer::new()).keep_alive_interval(WRITE_TIMEOUT).max_concurrent_streams(MOST_CALLS);
        let mut serving = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
        if slot.close.run_until_cancelled(serving.as_mut()).await.is_none() {
            serving.as_mut().graceful_shutdown();
            tokio::time::timeout(GRACE, serving).await.ok();
        }
    })
}

/// The future is boxed because the compiler cannot otherwise show that it is `Send`.
fn speak_http(
    stream: impl Stream + 'static,
    peer: Peer,
    certificate: Option<ClientCertificate>,
    api: Api,
    slot: Arc<Slot>,
) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let has_asked = AtomicBool::new(false);
        let service = service_fn(|mut request: http::Request<hyper::body::Incoming>| {
            if let Some(certificate) = &certificate {
                request.extensions_mut().insert(certificate.clone());
            }
            has_asked.store(true, Ordering::Relaxed);
            slot.set_busy();
            let api = api.clone();
            let slot = slot.clone();
            async move {
                let response = api.call(peer, request.map(axum::body::Body::new)).await;
                slot.set_idle();
                Ok::<_, Infallible>(response)
            }
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(LONGEST_HEAD)
            .max_header_size(LONGEST_HEAD);
        let mut serving =
            std::pin::pin!(http.serve_connection(TokioIo::new(stream), service).with_upgrades());
        // An error here is the client's: it hung up, stalled or spoke no HTTP.
        let is_closing = slot.close.run_until_cancelled(serving.as_mut()).await.is_none();
        // An answer may still be on its way out. Half of a first request is not waited for.
        if is_closing && has_asked.load(Ordering::Relaxed) {
            serving.as_mut().graceful_shutdown();
            serving.await.ok();
        }
    })
}
