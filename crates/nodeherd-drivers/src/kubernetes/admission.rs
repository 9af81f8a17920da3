//! The admission objects that `serve` keeps in a cluster.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::Method;
use serde_json::{Value, json};

use super::{Cluster, Error, MERGE_PATCH, REQUEST_TIMEOUT, escaped, optional};

const POLICY: &str = "nodeherd-annotations";
const WEBHOOK: &str = "nodeherd-registration";
const WEBHOOKS: &str = "mutatingwebhookconfigurations";

const OBJECTS_WEBHOOK: &str = "nodeherd-objects";
const OBJECTS_WEBHOOKS: &str = "validatingwebhookconfigurations";

/// How an API server calls the webhook.
#[derive(Debug, Clone)]
pub struct Webhook {
    /// The URL of the server, without a path.
    pub url: String,
    /// The PEM by which to trust it.
    pub ca_bundle: String,
    /// Whether Nodes are refused while it does not answer.
    pub fails_closed: bool,
    /// A configuration that someone else owns, such as the chart. Only its CA is then kept.
    pub foreign_configuration: Option<String>,
    /// The same for the webhook that validates objects. That one is empty, and is filled in.
    pub foreign_objects_configuration: Option<String>,
}

/// The spec of the policy that stops a kubelet from forging nodeherd's annotations. It covers
/// `nodes/status` too, through which a node's credential can write annotations as well.
pub fn annotation_policy() -> Value {
    serde_json::from_str(include_str!("annotation-policy.json")).unwrap_or_default()
}

fn path(resource: &str, name: &str) -> String {
    format!("/apis/admissionregistration.k8s.io/v1/{resource}/{}", escaped(name))
}

/// An API server does not resolve the name of a Service, and has to be told of it as one.
fn client_config(url: &str, path: &str) -> Value {
    let as_service = || {
        let url: http::Uri = url.parse().ok()?;
        let (name, namespace) = url.host()?.strip_suffix(".svc")?.split_once('.')?;
        Some(
            json!({"service": {"name": name, "namespace": namespace, "port": url.port_u16().unwrap_or(443), "path": path}}),
        )
    };
    as_service().unwrap_or_else(|| json!({"url": format!("{url}{path}")}))
}

impl Cluster {
    /// Has the API server ask about each change to a `NodeGroup` or `NodeRule`, and go on if there is no answer.
    pub async fn install_objects_webhook(&self, webhook: &Webhook, cluster_uuid: &str) -> Result<(), Error> {
        let mut config = client_config(&webhook.url, &format!("/admission/{cluster_uuid}/objects"));
        config["caBundle"] = BASE64_STANDARD.encode(&webhook.ca_bundle).into();
        let rule = json!({
            "apiGroups": ["nodeherd.io"],
            "apiVersions": ["v1"],
            "operations": ["CREATE", "UPDATE", "DELETE"],
            "resources": ["nodegroups", "noderules", "nodeoperations"],
        });
        let hooks = json!([{
            "name": "objects.nodeherd.io",
            "clientConfig": config,
            "rules": [rule],
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "timeoutSeconds": 10,
            "admissionReviewVersions": ["v1"],
        }]);
        let name = webhook.foreign_objects_configuration.as_deref().unwrap_or(OBJECTS_WEBHOOK);
        let found = optional(self.get::<Value>(&path(OBJECTS_WEBHOOKS, name)).await)?;
        if found.is_some_and(|found| found["webhooks"][0]["clientConfig"] == config) {
            Ok(())
        } else if webhook.foreign_objects_configuration.is_some() {
            let body = json!({"webhooks": hooks});
            self.write::<Value>(Method::PATCH, &path(OBJECTS_WEBHOOKS, name), MERGE_PATCH, &body)
                .await
                .map(drop)
        } else {
            self.put_admission(
                OBJECTS_WEBHOOKS,
                name,
                json!({"kind": "ValidatingWebhookConfiguration", "webhooks": hooks}),
            )
            .await
        }
    }
    /// Installs [`annotation_policy`] with its binding.
    pub async fn install_annotation_policy(&self) -> Result<(), Error> {
        let policy = json!({"kind": "ValidatingAdmissionPolicy", "spec": annotation_policy()});
        let binding = json!({"kind": "ValidatingAdmissionPolicyBinding", "spec": {"policyName": POLICY, "validationActions": ["Deny"]}});
        self.put_admission("validatingadmissionpolicies", POLICY, policy).await?;
        self.put_admission("validatingadmissionpolicybindings", POLICY, binding).await
    }

    /// Has the API server call the webhook for each Node that registers in the cluster with this uuid.
    pub async fn install_webhook(&self, webhook: &Webhook, cluster_uuid: &str) -> Result<(), Error> {
        let ca_bundle = BASE64_STANDARD.encode(&webhook.ca_bundle);
        if let Some(name) = &webhook.foreign_configuration {
            return self.set_ca_bundle(name, &ca_bundle).await;
        }
        let hook = json!({
            "name": "registration.nodeherd.io",
            "clientConfig": {"url": format!("{}/admission/{cluster_uuid}", webhook.url), "caBundle": ca_bundle},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["nodes"]}],
            "failurePolicy": if webhook.fails_closed { "Fail" } else { "Ignore" },
            "sideEffects": "None",
            "timeoutSeconds": 5,
            "admissionReviewVersions": ["v1"],
        });
        self.put_admission(
            WEBHOOKS,
            WEBHOOK,
            json!({"kind": "MutatingWebhookConfiguration", "webhooks": [hook]}),
        )
        .await
    }

    /// Deletes the configuration that [`Self::install_webhook`] made, if there is one.
    pub async fn remove_webhook(&self) -> Result<(), Error> {
        // That one fails open, and most users have no right to it.
        self.remove_admission(OBJECTS_WEBHOOKS, OBJECTS_WEBHOOK).await.ok();
        self.remove_admission(WEBHOOKS, WEBHOOK).await
    }

    /// Deletes what [`Self::install_annotation_policy`] made, if it is there.
    pub async fn remove_annotation_policy(&self) -> Result<(), Error> {
        self.remove_admission("validatingadmissionpolicybindings", POLICY).await?;
        self.remove_admission("validatingadmissionpolicies", POLICY).await
    }

    /// Deletes an object, unless someone else made it.
    async fn remove_admission(&self, resource: &str, name: &str) -> Result<(), Error> {
        let path = path(resource, name);
        let found = optional(self.get::<Value>(&path).await)?;
        if found
            .is_some_and(|object| object["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "nodeherd")
        {
            optional(
                self.within(REQUEST_TIMEOUT, self.exchange::<Value>(Method::DELETE, &path, None)).await,
            )?;
        }
        Ok(())
    }

    async fn set_ca_bundle(&self, name: &str, ca_bundle: &str) -> Result<(), Error> {
        let read: Value = self.get(&path(WEBHOOKS, name)).await?;
        let mut hooks = read["webhooks"].clone();
        for config in hooks
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(|hook| hook.get_mut("clientConfig")?.as_object_mut())
        {
            config.insert("caBundle".into(), ca_bundle.into());
        }
        if hooks != read["webhooks"] {
            let body = json!({"metadata": {"resourceVersion": read["metadata"]["resourceVersion"]}, "webhooks": hooks});
            self.write::<Value>(Method::PATCH, &path(WEBHOOKS, name), MERGE_PATCH, &body).await?;
        }
        Ok(())
    }

    /// Creates or updates an object of our own, by server-side apply.
    async fn put_admission(&self, resource: &str, name: &str, mut object: Value) -> Result<(), Error> {
        object["apiVersion"] = json!("admissionregistration.k8s.io/v1");
        object["metadata"] = json!({"name": name, "labels": {"app.kubernetes.io/managed-by": "nodeherd"}});
        let path = format!("{}?fieldManager=nodeherd&force=true", path(resource, name));
        self.write::<Value>(Method::PATCH, &path, "application/apply-patch+yaml", &object).await.map(drop)
    }
}
