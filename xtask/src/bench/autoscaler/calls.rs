//! The calls of one loop, on one connection, as the autoscaler makes them.

use std::fs;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use nodeherd_lab::stub::Stub;
use nodeherd_lab::{ControlPlane, Joiner, OpenStack, free_port, output, wait_for};
use nodeherd_wire::externalgrpc::SERVICE;
use prost::encoding::{btree_map, bytes, string};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

use super::object;
use crate::bench::product::Product;
use crate::bench::report::{Report, Target};
use crate::bench::sample;
use crate::bench::stats::{millis, real};

const PER_GROUP: usize = 20;
const LOOPS: usize = 50;
const LISTING: &str = "GET /v2.1/servers/detail";

fn pool(number: usize) -> String {
    format!("pool{number:03}")
}

struct Client(SendRequest<Full<Bytes>>);

impl Client {
    async fn connect(address: &str, files: &Path) -> Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(files.join("ca.crt"))?)?;
        let chain = vec![CertificateDer::from_pem_file(files.join("tls.crt"))?];
        let key = PrivateKeyDer::from_pem_file(files.join("tls.key"))?;
        let config = rustls::ClientConfig::builder_with_provider(
            rustls::crypto::CryptoProvider::get_default().context("no TLS provider is installed")?.clone(),
        )
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_client_auth_cert(chain, key)?;
        let socket = tokio::net::TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let stream = tokio_rustls::TlsConnector::from(Arc::new(config))
            .connect("127.0.0.1".try_into()?, socket)
            .await?;
        let (sender, connection) = handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// The bytes of the answer.
    async fn call(&mut self, name: &str, message: &[u8]) -> Result<Bytes> {
        let frame = [&[0][..], &u32::try_from(message.len())?.to_be_bytes(), message].concat();
        let request = http::Request::post(format!("https://127.0.0.1{SERVICE}{name}"))
            .header("content-type", "application/grpc");
        let response = self.0.send_request(request.body(Full::new(frame.into()))?).await?;
        Ok(response.into_body().collect().await?.to_bytes())
    }

    /// A target size is asked for three times in a loop, and from 1.35 on the options once for each Node.
    async fn run_loop(&mut self, groups: usize, nodes: &[(String, Vec<u8>)]) -> Result<()> {
        let says = |answer: Bytes, text: &str| answer.windows(text.len()).any(|part| part == text.as_bytes());
        let id = |group: &String| {
            let mut message = Vec::new();
            string::encode(1, group, &mut message);
            message
        };
        self.call("Refresh", &[]).await?;
        ensure!(says(self.call("NodeGroups", &[]).await?, &pool(groups - 1)), "a group is missing");
        for (group, node) in nodes {
            ensure!(says(self.call("NodeGroupForNode", node).await?, group), "a Node is not in {group}");
            self.call("NodeGroupGetOptions", &id(group)).await?;
        }
        for group in (0..groups).map(pool) {
            ensure!(
                says(self.call("NodeGroupTemplateNodeInfo", &id(&group)).await?, "memory"),
                "{group} has no template"
            );
            ensure!(
                says(self.call("NodeGroupNodes", &id(&group)).await?, "openstack:///"),
                "{group} has no instances"
            );
            for _ in 0..3 {
                ensure!(
                    self.call("NodeGroupTargetSize", &id(&group)).await?.last()
                        == Some(&PER_GROUP.try_into()?),
                    "a wrong size"
                );
            }
        }
        Ok(())
    }
}

/// The request of `NodeGroupForNode`, with the labels and annotations of a real Node.
fn request_for(node: &Value) -> Result<(String, Vec<u8>)> {
    let text = |value: &Value| value.as_str().map(String::from).context("a Node is not complete");
    let (mut named, mut request) = (Vec::new(), Vec::new());
    string::encode(1, &text(&node["spec"]["providerID"])?, &mut named);
    string::encode(2, &text(&node["metadata"]["name"])?, &mut named);
    for (tag, field) in [(3, "labels"), (4, "annotations")] {
        let entries = serde_json::from_value(sample::node(0, &[])["metadata"][field].take())?;
        btree_map::encode(
            string::encode,
            string::encoded_len,
            string::encode,
            string::encoded_len,
            tag,
            &entries,
            &mut named,
        );
    }
    bytes::encode(1, &named, &mut request);
    Ok((text(&node["metadata"]["name"])?.split('-').take(1).collect(), request))
}

/// Servers like `model`, which is of the first group, for all groups.
fn copies(model: &Value, groups: usize) -> Result<Vec<Value>> {
    let [name, id] = ["name", "id"].map(|field| model[field].as_str().unwrap_or_default());
    let copy = |number: usize| {
        let group = pool(number / PER_GROUP);
        let text =
            model.to_string().replace(name, &format!("{}-{number:012}", pool(0))).replace(&pool(0), &group);
        Ok(serde_json::from_str(&text.replace(id, &format!("00000000-0000-4000-8000-{number:012}")))?)
    };
    (0..groups * PER_GROUP).map(copy).collect()
}

pub fn measure(product: &Product, groups: usize, report: &mut Report) -> Result<()> {
    eprintln!("starting Keystone, Nova and a control plane");
    let (cloud, cluster) = (OpenStack::keystone_and_nova()?, ControlPlane::start()?);
    let (joiner, url) = (Joiner::new(cluster.api())?, cloud.nova_url().to_owned());
    let (model, listing) = (Arc::new(OnceLock::new()), Arc::new(OnceLock::<String>::new()));
    let nova = Stub::start({
        let (model, listing) = (model.clone(), listing.clone());
        move |request| {
            let mut reply = request.forward(&url)?;
            if let Some(listing) = listing.get().filter(|_| request.line().starts_with(LISTING)) {
                reply.body.clone_from(listing);
            } else if let Some(server) = joiner
                .servers(&serde_json::from_str(&reply.body).unwrap_or_default())
                .pop()
                .filter(|server| server["status"] == "ACTIVE")
            {
                model.get_or_init(|| server);
                joiner.notice(&reply).ok()?;
            }
            Some(reply)
        }
    })?;
    let mut login = cloud.login("demo", "demo");
    login["compute_endpoint_override"] = json!(nova.url());
    fs::write(product.file("clouds.yaml"), json!({"clouds": {"lab": login}}).to_string())?;
    let apply = |groups| {
        let driver = json!({"openstack": {"cloudsFile": "clouds.yaml", "cloud": "lab", "networks": [OpenStack::NETWORK_ID]}});
        let settings = json!({"kubeconfig": cluster.kubeconfig(), "driver": driver, "flavorId": OpenStack::FLAVOR_ID, "imageId": OpenStack::IMAGE_ID});
        let spec = json!({"autoscale": true, "nodeCount": 1, "maxNodeCount": 2 * PER_GROUP});
        let objects: String = (0..groups).map(|number| object("NodeGroup", &pool(number), &spec)).collect();
        fs::write(product.file("groups.yaml"), object("Cluster", "cloud", &settings) + &objects)?;
        output(product.command(&["apply", "--yes", "--timeout=600", "-f"]).arg(product.file("groups.yaml")))
    };

    eprintln!("making a server, and adopting {} copies of it", groups * PER_GROUP);
    apply(1)?;
    let model: &Value = model.get().context("no server was made")?;
    let servers = copies(model, groups)?;
    cluster.api().delete(&format!("/api/v1/nodes/{}", model["name"].as_str().unwrap_or_default()))?;
    servers.iter().try_for_each(|server| {
        cluster.api().add_node(server["name"].as_str().unwrap_or_default(), &[]).map(drop)
    })?;
    listing.get_or_init(|| json!({"servers": servers}).to_string());
    fs::remove_dir_all(product.file("data"))?;
    let address = format!("127.0.0.1:{}", free_port()?);
    let server = product.serve(|command| command.args(["--autoscaler-listen", &address]))?;
    apply(groups)?;
    output(product.command(&["autoscaler", "config", "cloud", "--out"]).arg(product.file("config")))?;
    let complete = || Ok(cluster.api().nodes()?.iter().map(request_for).collect::<Result<Vec<_>>>().ok());
    let nodes = wait_for("the provider IDs", Duration::from_mins(1), complete)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut client = runtime.block_on(Client::connect(&address, &product.file("config")))?;
    runtime.block_on(client.run_loop(groups, &nodes))?;
    let (cpu, requests, began) = (server.process.cpu_time()?, nova.requests().len(), Instant::now());
    (0..LOOPS).try_for_each(|_| runtime.block_on(client.run_loop(groups, &nodes)))?;
    let (cpu, took) = (server.process.cpu_time()?.saturating_sub(cpu), began.elapsed());
    // A listing every 30 s is made with no autoscaler too.
    let mut requests = nova.requests().split_off(requests);
    requests
        .extract_if(.., |request| request.line() == LISTING)
        .take(usize::try_from(took.as_secs() / 30)? + 1)
        .count();

    let name = |measure: &str| format!("One loop, {} Nodes in {groups} groups: {measure}", nodes.len());
    report.check(&name("nodeherd's CPU"), millis(cpu) / real(LOOPS), " ms", Target::Under(100.0));
    report.figure(&name("time"), millis(took) / real(LOOPS), " ms");
    report.check(&name("requests to the cloud"), real(requests.len()), "", Target::AtMost(0.0));
    report.note(format!(
        "The mean of {LOOPS} loops of {} calls, one after another on one connection. A relay lists copies of one real server.",
        2 + 2 * nodes.len() + 5 * groups
    ));
    Ok(())
}
