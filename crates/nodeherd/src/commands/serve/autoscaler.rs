//! The socket on which cluster autoscalers are answered.

use std::net::SocketAddr;

use anyhow::{Context as _, Result};
use http::uri;
use nodeherd_api::Listener;
use nodeherd_api::tls::Authority;
use nodeherd_control::Control;
use tokio::net::TcpListener;

use super::sockets::{address, host_name, tcp};

#[derive(clap::Args)]
#[command(next_help_heading = "Autoscaling")]
pub struct Autoscaling {
    /// Where to answer the cluster autoscaler's externalgrpc provider, over mutual TLS
    #[arg(long, value_name = "ADDR", value_parser = address)]
    autoscaler_listen: Option<SocketAddr>,
    /// Where autoscalers reach that socket, or any replica's [default: its address, or this host's name]
    #[arg(long, value_name = "HOST:PORT", requires = "autoscaler_listen", value_parser = host_and_port)]
    autoscaler_address: Option<uri::Authority>,
}

fn host_and_port(text: &str) -> Result<uri::Authority, String> {
    let is_whole = |address: &uri::Authority| {
        address.port().is_some() && !address.host().is_empty() && !text.contains('@')
    };
    text.parse()
        .ok()
        .filter(is_whole)
        .ok_or_else(|| "write a host and a port, such as nodeherd.example.com:8086".into())
}

/// A bound socket that has no certificate yet.
pub struct AutoscalerSocket {
    listener: TcpListener,
    pub address: uri::Authority,
}

impl Autoscaling {
    pub async fn bind(&self) -> Result<Option<AutoscalerSocket>> {
        let Some(address) = self.autoscaler_listen else { return Ok(None) };
        let (listener, _) = tcp(address, "grpc").await?;
        let bound = listener.local_addr()?;
        let address = match &self.autoscaler_address {
            Some(address) => address.clone(),
            None if bound.ip().is_unspecified() => {
                let host = host_name()
                    .context("this host has no name for a certificate; pass --autoscaler-address")?;
                format!("{host}:{}", bound.port()).parse()?
            }
            None => bound.to_string().parse()?,
        };
        Ok(Some(AutoscalerSocket { listener, address }))
    }
}

impl AutoscalerSocket {
    pub async fn with_certificate(self, control: &Control) -> Result<Listener> {
        let host = self.address.host().trim_matches(['[', ']']).to_owned();
        Ok(Listener::Autoscaler(self.listener, Authority::of(control).await?.server_config(vec![host])?))
    }
}
