//! Releases of LXD and Incus that cannot run here, through a host that answers as their source does.

use nodeherd_core::hosts::Endpoint;
use nodeherd_drivers::lxd::{ClientIdentity, Host, Path};
use serde_json::{Value, json};

use crate::common::{Nodeherd, Server, assert_says};
use crate::fake_host::{FakeHost, Release};

struct Site {
    host: FakeHost,
    server: Server,
    user: Nodeherd,
}

impl Site {
    fn new(release: Release) -> Self {
        let (host, user) = (FakeHost::start(release), Nodeherd::new());
        user.ok(&["host", "add", "h1", "--token", &host.token("")]);
        Self { host, server: user.serve(&[]), user }
    }

    /// Makes an instance as `lxc launch` does, and returns the operation at its end.
    fn launch(&self, name: &str, project: &str, source: &Value) -> Value {
        let body = json!({"name": name, "start": true, "source": source});
        let path = format!("/1.0/instances?project={project}");
        let (status, started) = self.server.request_on_socket("POST", &path, Some(&body));
        assert_eq!(status, 202, "{started}");
        let wait = format!("/1.0/operations/{}/wait", started["metadata"]["id"].as_str().unwrap());
        self.server.request_on_socket("GET", &wait, None).1["metadata"].take()
    }
}

fn busybox() -> Value {
    json!({"type": "image", "alias": "busybox"})
}

fn on_each_release(test: impl Fn(Release) + Sync) {
    std::thread::scope(|scope| {
        for release in Release::ALL {
            let (thread, test) = (std::thread::Builder::new().name(format!("{release:?}")), &test);
            thread.spawn_scoped(scope, move || test(release)).unwrap();
        }
    });
}

#[test]
fn a_slow_operation_succeeds_and_a_failed_one_keeps_its_reason() {
    on_each_release(|release| {
        let site = Site::new(release);

        let made = site.launch("c1", "default", &busybox());
        let failed = site.launch("too-big", "default", &busybox());

        assert_eq!(made["status_code"], 200);
        assert_eq!(made["resources"]["instances"], json!(["/1.0/instances/c1"]));
        assert_eq!(failed["err"], "No space left on device (on host h1)");
        assert_eq!(site.host.state().instances[0]["status"], "Stopped", "the client starts it");
        assert_eq!(site.user.json(&["host", "show", "h1"])["instance_count"], 1);
    });
}

#[test]
fn the_first_launch_in_a_project_waits_for_its_profile() {
    on_each_release(|release| {
        let site = Site::new(release);
        site.user.ok(&["project", "create", "blue"]);
        assert_eq!(site.launch("c1", "blue", &busybox())["status_code"], 200);
    });
}

#[test]
fn an_instance_that_is_being_made_counts_as_busy_and_a_missing_project_as_idle() {
    on_each_release(|release| {
        let fake = FakeHost::start(release);
        fake.state().trusts = true;
        fake.state().is_paused = true;
        let endpoint = Endpoint {
            url: fake.stub.url().into(),
            fingerprint: fake.stub.fingerprint().into(),
            member: None,
        };
        let host = Host::new(&endpoint, &ClientIdentity::generate().unwrap()).unwrap();
        let made = ("default".to_owned(), "c1".to_owned());
        let unsent = ("missing".to_owned(), "c2".to_owned());

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let busy = runtime.block_on(async {
            host.start(http::Method::POST, &Path::new(&["instances"]), &json!({"name": "c1"})).await.unwrap();
            host.busy(&[&made, &unsent]).await.unwrap()
        });

        assert_eq!(busy, [made].into());
    });
}

#[test]
fn the_public_image_server_is_that_of_the_chosen_host() {
    let of_lxd = "https://images.lxd.canonical.com";
    let of_incus = "https://images.linuxcontainers.org";
    for (release, asked, sent) in [(Release::Incus7, of_lxd, of_incus), (Release::Lxd6_9, of_incus, of_lxd)] {
        let site = Site::new(release);
        let source =
            json!({"type": "image", "alias": "debian/12", "protocol": "simplestreams", "server": asked});
        site.launch("c1", "default", &source);
        assert_eq!(site.host.state().instances[0]["source"]["server"], sent);
    }
}

#[test]
fn the_token_of_an_identity_enrols_a_host_once_that_is_an_admin() {
    let (host, user) = (FakeHost::start(Release::Lxd5_21), Nodeherd::new());
    let add = ["host", "add", "h1", "--token", &host.token("Client certificate")];

    host.state().is_admin = false;
    assert_says(&user.fails(&add), &["server admin", "same token"]);
    host.state().is_admin = true;
    user.ok(&add);

    user.ok(&["host", "remove", "h1"]);
    assert!(!host.state().trusts);
}

#[test]
fn a_project_with_a_pool_or_a_network_of_its_own_is_refused() {
    let site = Site::new(Release::Lxd6_9);
    let create = |body: Value| site.server.request_on_socket("POST", "/1.0/projects", Some(&body));

    for field in ["storage", "network"] {
        let (status, reply) = create(json!({"name": "blue", field: "fast"}));
        assert_eq!(status, 400);
        assert_says(reply["error"].as_str().unwrap(), &[field]);
    }
    assert_eq!(create(json!({"name": "blue", "storage": "", "network": ""})).0, 201);
}

#[test]
fn the_image_of_a_container_is_not_taken_for_that_of_a_virtual_machine() {
    let site = Site::new(Release::Incus7);
    let body = json!({"name": "v1", "type": "virtual-machine", "source": busybox()});
    let (status, reply) = site.server.request_on_socket("POST", "/1.0/instances", Some(&body));
    assert_eq!(status, 404);
    assert_says(reply["error"].as_str().unwrap(), &["busybox", "virtual machines"]);
}
