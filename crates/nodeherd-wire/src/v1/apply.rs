//! The request of `/v1/plan` and `/v1/apply`.

use nodeherd_core::input::{CredentialSource, Input};
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::problem::{Kind, Located, Problem};
use nodeherd_core::model::text::Invalid;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{ProblemBody, Strings};
use crate::file;
use crate::manifest::join_token;
use crate::tree::{MAX_VALUES_IN_OBJECT, Tree, check_size};

/// A whole set of objects, to be previewed or put in force.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of the command")]
pub struct ApplyRequest {
    /// The objects, in the shape that files have.
    #[schema(value_type = Vec<Object>)]
    pub objects: Vec<Value>,
    /// The registered cluster of objects that name none.
    pub cluster: Option<String>,
    /// Or the text of that cluster's kubeconfig, by which it is found or registered. Admin only.
    pub kubeconfig: Option<String>,
    /// The text of the kubeconfig of each `Cluster` object, by its name. Admin only.
    pub kubeconfigs: Strings,
    /// The text of each credential that an object names by a path, under the object's index, a slash
    /// and the credential's name: `cloud/CLOUD`, `management/CONTEXT` or `join/SERVER`.
    pub credentials: Strings,
    /// In the clusters named, delete the groups and rules that `objects` lacks, and shed their keys.
    pub prune: bool,
    /// For a plan: where `serve --crds` follows a cluster's objects, compare with those.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub against_objects: bool,
    /// Write to a cluster although its Lease names another installation. Admin only.
    pub take_over: bool,
    /// Apply although two sources give a key different values on some Nodes, which keep what they have.
    pub allow_conflicts: bool,
    /// The `fingerprint` of a plan. The apply is refused if what is stored, or its hazards, have changed since.
    pub confirm: Option<String>,
    /// Clusters to leave out of an apply, each with the reason to report: those that the plan could not show.
    pub skip: Strings,
}

impl ApplyRequest {
    /// Reads a body of this shape, but leaves its objects as text. A large body is thus never in memory
    /// as a whole tree.
    pub fn split(body: &[u8]) -> Result<(Self, Vec<&RawValue>), String> {
        let wrong = |error: serde_json::Error| format!("has the wrong shape: {:.300}", error.to_string());
        let mut fields: std::collections::BTreeMap<String, &RawValue> =
            serde_json::from_slice(body).map_err(wrong)?;
        let objects =
            fields.remove("objects").map_or(Ok(Vec::new()), |list| serde_json::from_str(list.get()));
        let objects: Vec<&RawValue> = objects.map_err(wrong)?;
        for part in fields.values().chain(&objects) {
            check_size(part.get().as_bytes(), MAX_VALUES_IN_OBJECT)
                .map_err(|fault| format!("has a part that {fault}"))?;
        }
        let fields = fields.into_iter().map(|(name, value)| Ok((name, serde_json::from_str(value.get())?)));
        let fields: Map<String, Value> = fields.collect::<Result<_, _>>().map_err(wrong)?;
        Ok((serde_json::from_value(fields.into()).map_err(wrong)?, objects))
    }

    /// Reads the objects and checks them. Returns the warnings too, or the problems.
    pub fn decode(&self) -> Result<(Input, Vec<ProblemBody>), Vec<ProblemBody>> {
        self.decode_trees(self.objects.iter().map(Tree::from))
    }

    /// The same for a server's own files. An invalid group or rule is noted in the input, and stops only itself.
    pub fn decode_served(&self) -> Result<(Input, Vec<ProblemBody>), Vec<ProblemBody>> {
        let (mut input, problems) = self.read_trees(self.objects.iter().map(Tree::from));
        input.is_served = true;
        let (invalid, others): (Vec<_>, Vec<_>) =
            problems.into_iter().partition(|located| located.1.is_error() && input.is_of_one_member(located));
        if others.iter().any(|(_, problem)| problem.is_error()) {
            return conclude(input, &[invalid, others].concat());
        }
        conclude(Input { invalid, ..input }, &others)
    }

    /// The same for the objects that [`Self::split`] left as text.
    pub fn decode_split(&self, objects: &[&RawValue]) -> Result<(Input, Vec<ProblemBody>), Vec<ProblemBody>> {
        // One with a number out of range reads as null, and is refused as that.
        let tree =
            |text: &&RawValue| Tree::from(&serde_json::from_str::<Value>(text.get()).unwrap_or_default());
        self.decode_trees(objects.iter().map(tree))
    }

    fn decode_trees(
        &self,
        trees: impl Iterator<Item = Tree>,
    ) -> Result<(Input, Vec<ProblemBody>), Vec<ProblemBody>> {
        let (input, problems) = self.read_trees(trees);
        conclude(input, &problems)
    }

    fn read_trees(&self, trees: impl Iterator<Item = Tree>) -> (Input, Vec<Located>) {
        let (mut input, mut problems) = file::input(trees, |_, cluster| {
            match (self.kubeconfigs.get(cluster.name.as_str()), &cluster.kubeconfig) {
                (None, Some(_)) => {
                    Err("the server opens no paths; send the file's text in kubeconfigs".into())
                }
                (text, _) => Ok(text.map(|text| Secret::new(text))),
            }
        });
        for (index, credential) in
            input.credentials.iter_mut().filter(|(_, credential)| credential.secret.is_none())
        {
            let sent = self.credentials.get(&format!("{index}/{}", credential.name));
            let read = match (sent, &credential.origin) {
                (Some(text), CredentialSource::TokenFile(_)) => join_token(text).map(Some),
                (Some(text), _) => Ok(Some(Secret::new(text))),
                (None, CredentialSource::Clouds { path: None, .. }) => Ok(None),
                (None, _) => {
                    Err(Invalid("the server opens no paths; send the file's text in credentials".into()))
                }
            };
            match read {
                Ok(secret) => credential.secret = secret,
                Err(error) => problems.push((Some(*index), Problem::new(Kind::Malformed, error))),
            }
        }
        match self.cluster.as_deref().map(str::parse).transpose() {
            Ok(name) => input.default_cluster = name,
            Err(error) => problems.push((None, Problem::new(Kind::Malformed, format!("cluster {error}")))),
        }
        input.default_kubeconfig = self.kubeconfig.as_deref().map(Secret::new);
        input.prune = self.prune;
        (input, problems)
    }
}

fn conclude(input: Input, problems: &[Located]) -> Result<(Input, Vec<ProblemBody>), Vec<ProblemBody>> {
    let problems: Vec<_> =
        problems.iter().map(|(index, problem)| ProblemBody::new(*index, problem)).collect();
    if problems.iter().all(|problem| problem.warning) { Ok((input, problems)) } else { Err(problems) }
}
