//! The plan for the ordinary instances of a host that is drained, or opened again.

use crate::hosts::instance::Address;
use crate::model::access::Consent;
use crate::model::text::digest;
use crate::preview::Preview;

/// What becomes of one instance.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Relocation {
    /// The instance.
    pub address: Address,
    /// Whether it has to be stopped to move.
    pub is_running: bool,
    /// The host that it goes to, or why it stays.
    pub to: Result<String, String>,
}

impl Relocation {
    /// `PROJECT/NAME`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.address.0, self.address.1)
    }

    fn line(&self) -> String {
        match &self.to {
            Ok(host) if self.is_running => {
                format!("instance {}: stopped, moved to {host}, and started", self.name())
            }
            Ok(host) => format!("instance {}: moved to {host}", self.name()),
            Err(why) => format!("instance {}: stays, since {why}", self.name()),
        }
    }
}

fn stops(plan: &[Relocation]) -> Vec<String> {
    plan.iter().filter(|each| each.is_running && each.to.is_ok()).map(Relocation::name).collect()
}

/// What an agreement ends with if it covers stopping these instances.
fn stamp(stops: &[String]) -> String {
    if stops.is_empty() { String::new() } else { digest(&stops.join(" "), 32) }
}

/// The consent that is left for the host's machines. It is a dry run until stopping the instances is agreed to.
pub fn consent_for_machines(consent: &Consent, plan: &[Relocation]) -> Consent {
    let stamp = stamp(&stops(plan));
    match consent {
        Consent::Ask(agreed) if !stamp.is_empty() => {
            let rest = agreed.as_ref().and_then(|agreed| agreed.strip_suffix(&stamp));
            rest.map_or(Consent::DryRun, |rest| Consent::Ask(Some(rest.into())))
        }
        other => other.clone(),
    }
}

/// Adds the instances to the preview for the host's machines.
pub fn add_to_preview(preview: &mut Preview, plan: &[Relocation]) {
    preview.changes.extend(plan.iter().map(Relocation::line));
    preview.stops = stops(plan);
    let agreement = preview.agreement.take().unwrap_or_default() + &stamp(&preview.stops);
    preview.agreement = Some(agreement).filter(|agreement| !agreement.is_empty());
}
