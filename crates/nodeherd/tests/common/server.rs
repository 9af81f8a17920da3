//! A running `nodeherd serve`.

use std::fs;

use nodeherd_lab::{Process, free_port};
use reqwest::blocking::{Client, ClientBuilder};
use serde_json::Value;

use super::{Nodeherd, TIMEOUT};

/// It is killed on drop. While it runs, the commands of its [`Nodeherd`] go to it.
pub struct Server {
    pub process: Process,
    /// `http://127.0.0.1:PORT`.
    pub url: String,
    /// The admin's token.
    pub token: String,
    tcp: Client,
    socket: Client,
}

impl Nodeherd {
    /// Serves on a free loopback port, and returns once `/readyz` says so.
    pub fn serve(&self, flags: &[&str]) -> Server {
        let address = format!("127.0.0.1:{}", free_port().unwrap());
        let process = self.spawn(&[&["serve", "--listen", &address], flags].concat());
        // The socket can be reached from outside a lab's network too.
        let socket = client().unix_socket(self.data_dir().join("unix.socket")).build().unwrap();
        let is_ready = || socket.get("http://unix/readyz").send().is_ok_and(|reply| reply.status() == 200);
        process.wait_until("/readyz", TIMEOUT, is_ready).unwrap();
        let token = fs::read_to_string(self.data_dir().join("admin.token")).unwrap().trim().to_owned();
        Server { process, url: format!("http://{address}"), token, tcp: client().build().unwrap(), socket }
    }
}

impl Server {
    /// A request over TCP, as the admin. A reply that is not JSON comes as a string.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> (u16, Value) {
        self.request_with(&[("X-Auth-Token", &self.token)], method, path, body)
    }

    /// A request over TCP, with these headers and no other credential.
    pub fn request_with(
        &self,
        headers: &[(&str, &str)],
        method: &str,
        path: &str,
        body: Option<&Value>,
    ) -> (u16, Value) {
        send(&self.tcp, headers, method, &format!("{}{path}", self.url), body)
    }

    /// A request over the unix socket.
    pub fn request_on_socket(&self, method: &str, path: &str, body: Option<&Value>) -> (u16, Value) {
        send(&self.socket, &[], method, &format!("http://unix{path}"), body)
    }

    /// The body of a GET that must give 200.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let (status, body) = self.request("GET", path, None);
        assert_eq!(status, 200, "GET {path}: {body}");
        body
    }

    /// Sends SIGTERM, and asserts a clean exit.
    #[track_caller]
    pub fn stop(self) {
        self.process.signal("TERM").unwrap();
        let status = self.process.wait(TIMEOUT).unwrap();
        assert!(status.success(), "serve ended with {status}:\n{}", self.process.log());
    }
}

fn client() -> ClientBuilder {
    nodeherd_drivers::install_tls();
    Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT)
}

fn send(
    client: &Client,
    headers: &[(&str, &str)],
    method: &str,
    url: &str,
    body: Option<&Value>,
) -> (u16, Value) {
    let mut request = client.request(method.parse().unwrap(), url);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    if let Some(body) = body {
        request = request.json(body);
    }
    let reply = request.send().unwrap();
    let (status, text) = (reply.status().as_u16(), reply.text().unwrap());
    (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
}
