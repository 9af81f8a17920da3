//! Why a request failed. Where the API server tells causes apart only in its words, they are read here.

/// Why a request failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The kubeconfig is unusable.
    #[error("{0}")]
    Config(String),
    /// There was no answer, or none that makes sense.
    #[error("cannot reach the API server at {server}: {cause}")]
    Unreachable {
        /// Its address.
        server: String,
        /// What happened.
        cause: String,
    },
    /// The user lacks a right.
    #[error("the API server answered 403: {message}; grant that right to the kubeconfig's user. {}", rights_needed(.verb, .resource))]
    Denied {
        /// Such as `list`.
        verb: String,
        /// Such as `pods/eviction`.
        resource: String,
        /// The API server's words.
        message: String,
    },
    /// The API server said no, for another reason.
    #[error("the API server answered {code}: {message}{}", if *.code == 401 { EXPIRED } else { "" })]
    Status {
        /// The HTTP status.
        code: u16,
        /// The API server's words.
        message: String,
    },
}

const EXPIRED: &str = "; the credentials in the kubeconfig are wrong or have expired";

fn rights_needed(verb: &str, resource: &str) -> &'static str {
    if ["nodegroups", "noderules", "nodeoperations", "customresourcedefinitions"]
        .iter()
        .any(|ours| resource.starts_with(ours))
    {
        "serve --crds needs list and watch on nodegroups, noderules and nodeoperations, patch on their status, and get on their \
         CRDs; approve needs list and patch on them"
    } else if resource == "pods" && matches!(verb, "create" | "delete") {
        "Operations need create and delete on pods in their namespace, which the chart grants with operations.enabled"
    } else if verb == "delete" || matches!(resource, "secrets" | "pods" | "pods/eviction") {
        "A drain needs list on pods and create on pods/eviction. Groups that make machines also need watch and \
         delete on nodes, and for kubeadm get, create and delete on secrets in kube-system"
    } else {
        "In all, plan needs list on nodes; apply needs get, list and patch on them, get on the namespace \
         kube-system, and get, create and patch on leases there; serve also watches nodes"
    }
}

/// The verb and resource in an authorizer's `User "u" cannot list resource "pods" in ...`.
fn denied_right(message: &str) -> Option<(String, String)> {
    let (verb, rest) = message.split_once("\" cannot ")?.1.split_once(' ')?;
    Some((verb.into(), rest.split('"').nth(1)?.into()))
}

impl Error {
    /// An admission plugin refuses with the same code and reason as an authorizer does.
    pub(super) fn from_status(code: u16, message: String) -> Self {
        match denied_right(&message) {
            Some((verb, resource)) if code == 403 => Self::Denied { verb, resource, message },
            _ => Self::Status { code, message },
        }
    }

    /// The HTTP status, if there was an answer.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            Self::Denied { .. } => Some(403),
            Self::Config(_) | Self::Unreachable { .. } => None,
        }
    }

    /// Whether the same request may well succeed in a moment.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Status { code: 409 | 410 | 429 | 500.., .. })
    }

    /// Whether the API server refused for want of an answer from nodeherd's registration webhook.
    pub fn is_from_our_webhook(&self) -> bool {
        matches!(self, Self::Status { message, .. } if message.contains("registration.nodeherd.io"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_right_is_told_from_a_refusal_by_admission() {
        let rbac =
            r#"pods "p" is forbidden: User "u" cannot create resource "pods/eviction" in API group """#;
        let Error::Denied { verb, resource, .. } = Error::from_status(403, rbac.into()) else { panic!() };
        assert_eq!([verb, resource], ["create", "pods/eviction"]);

        let policy = r#"admission webhook "w" denied the request: this pod cannot be evicted"#;
        assert_eq!(
            Error::from_status(403, policy.into()),
            Error::Status { code: 403, message: policy.into() }
        );
    }
}
