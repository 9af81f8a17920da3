//! `doctor`: the admission policy and the webhook.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use nodeherd_lab::free_port;
use serde_json::{Value, json};

use crate::common::{Nodeherd, Server, eventually, rule};
use crate::site::{ADMISSION, LAB, Report, registered, take_turn, user, words};

fn serve(user: &Nodeherd) -> Server {
    let server = user.serve(&["--webhook-url", &format!("https://127.0.0.1:{}", free_port().unwrap())]);
    let is_well = || {
        let report = Report::of(user, "");
        (report.with_status("failed"), report.with_status("ok").contains(&"webhook/answer".to_owned()))
    };
    eventually(is_well, (Vec::new(), true));
    server
}

fn configure(change: impl FnOnce(&mut Value)) {
    let path = format!("{ADMISSION}/mutatingwebhookconfigurations/nodeherd-registration");
    let mut hooks = LAB.api().get(&path).unwrap()["webhooks"].take();
    change(&mut hooks[0]);
    LAB.api().merge_patch(&path, &json!({"webhooks": hooks})).unwrap();
}

#[test]
fn each_fault_of_the_webhook_and_of_the_policy_is_found_and_nothing_is_written() {
    let (_turn, user) = (take_turn(), registered(user()));
    Report::of(&user, "").has("policy", "warning", &["can forge"]);
    user.write("herd.yaml", rule("all", "cluster: lab, nodes: ['*'], nodeLabels: {seen: 'true'}"));
    user.ok(&words("apply -f herd.yaml"));
    let server = serve(&user);
    let (audit, stranger) = (server.get("/v1/audit"), crate::site::user());
    user.write("server.conf", &server.token);
    let report = Report::of(&user, &format!("--server {} --token-file server.conf", server.url));
    assert_eq!([report.with_status("warning"), report.with_status("skipped")], [[""; 0]; 2]);
    assert_eq!((LAB.api().nodes().unwrap().len(), server.get("/v1/audit")), (1, audit));

    configure(|hook| {
        hook["objectSelector"] =
            json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a"]}]});
    });
    Report::of(&stranger, "--kubeconfig admin.conf").has("webhook/answer", "ok", &[]);

    let failures = |user| Report::of(user, "--kubeconfig admin.conf").with_status("failed");
    configure(|hook| hook["clientConfig"]["caBundle"] = json!(BASE64_STANDARD.encode(LAB.ca_pem())));
    eventually(|| failures(&user), ["webhook", "webhook/answer"]);
    Report::of(&user, "").has("webhook", "failed", &["lacks this server's certificate"]);

    let own = BASE64_STANDARD.encode(fs::read(user.data_dir().join("server.crt")).unwrap());
    configure(|hook| {
        hook["clientConfig"] =
            json!({"url": format!("https://127.0.0.1:{}", free_port().unwrap()), "caBundle": own});
        hook["failurePolicy"] = json!("Fail");
    });
    let says = || stranger.run(&words("doctor --kubeconfig admin.conf")).stdout;
    eventually(
        || ["no Node can register", "connection refused"].map(|part| says().contains(part)),
        [true; 2],
    );

    for kind in ["mutatingwebhookconfigurations", "validatingadmissionpolicybindings"] {
        LAB.api().delete(&format!("{ADMISSION}/{kind}")).unwrap();
    }
    let report = Report::of(&user, "");
    report.has("webhook", "failed", &["register untainted"]);
    report.has("policy", "failed", &["can forge"]);
}

#[test]
fn the_webhook_is_seen_to_answer_in_a_cluster_where_nothing_is_declared() {
    let (_turn, user) = (take_turn(), registered(user()));
    serve(&user).stop();
    Report::of(&user, "").has("webhook/answer", "failed", &["came back unchanged"]);
}
