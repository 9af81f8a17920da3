//! The reply of `/1.0/placement`.

use nodeherd_core::hosts::placement::Choice;
use serde::{Deserialize, Serialize};

/// Where an instance would go.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PlacementBody {
    /// The host, if one is eligible.
    pub chosen: Option<String>,
    /// Why none is.
    pub error: Option<String>,
    /// The verdict on each host.
    pub hosts: Vec<Candidate>,
}

/// The verdict on one host.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Candidate {
    /// Its name.
    pub name: String,
    /// How many instances it has, reserved ones included.
    pub instances: usize,
    /// Whether it could take the instance.
    pub eligible: bool,
    /// Why it is chosen, or is not.
    pub reason: String,
}

impl From<Choice> for PlacementBody {
    fn from(Choice { chosen, hosts, shortages }: Choice) -> Self {
        let error = chosen.as_ref().err().map(ToString::to_string);
        let chosen = chosen.ok();
        let fewest =
            hosts.iter().find(|(name, ..)| Some(name) == chosen.as_ref()).map(|(_, instances, _)| *instances);
        let hosts = hosts.into_iter().map(|(name, instances, objection)| {
            let is_chosen = Some(&name) == chosen.as_ref();
            let reason = match (&objection, shortages.get(&name)) {
                (Some(objection), _) => objection.to_string(),
                (None, Some(shortage)) if is_chosen => {
                    format!("chosen, since no eligible host has room: {shortage}")
                }
                (None, Some(shortage)) => format!("comes last: {shortage}"),
                _ if is_chosen && shortages.is_empty() => {
                    "chosen: no eligible host has fewer instances".into()
                }
                _ if is_chosen => "chosen: no eligible host with room has fewer instances".into(),
                _ if Some(instances) == fewest => "as good, but enrolled later".into(),
                _ => "has more instances".into(),
            };
            Candidate { name, instances, eligible: objection.is_none(), reason }
        });
        Self { hosts: hosts.collect(), chosen, error }
    }
}
