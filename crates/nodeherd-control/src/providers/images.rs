//! Finding out, before any machine is drained for it, that no host has a group's new image or profile.

use futures::future::join_all;
use nodeherd_core::hosts::Fleet;
use nodeherd_core::input::Proposal;
use nodeherd_core::machine::Template;
use nodeherd_core::model::cluster::{ClusterState, Group};
use nodeherd_core::model::machine::{HostId, ProviderScope};
use nodeherd_core::model::machine_spec::Driver;
use nodeherd_core::model::name::Name;
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::model::text::quoted;

use super::Providers;
use crate::error::Error;

fn template_of(state: &ClusterState, group: &Name) -> Option<Template> {
    Template::new(state, state.groups.get(group)?)
}

impl Providers {
    /// Refuses a proposal that gives a group on LXD an image or a profile which every host says that it lacks.
    pub(crate) async fn check_images(&self, proposal: &Proposal, fleet: &Fleet) -> Result<(), Error> {
        let mut problems = Vec::new();
        let state = &proposal.after;
        let may_make_machines = |group: &Group| {
            state.size_of(group) != Some(0) || state.autoscales(&group.name, group.effective_spec())
        };
        for group in state
            .groups
            .values()
            .filter(|group| proposal.outcomes.contains_key(&group.owner()) && may_make_machines(group))
        {
            let Some(new) = Template::new(state, group) else { continue };
            let (ProviderScope::Lxd(project), Driver::Lxd(driver)) = (&new.scope, &new.driver) else {
                continue;
            };
            let old = proposal.before.as_deref().and_then(|before| template_of(before, &group.name));
            let mut refuse = |field, message| {
                problems.push(Problem::new(Kind::Invalid, message).about(&group.owner()).at(&[field]));
            };
            // A project that a host has yet to be given will take both from `default` there.
            let projects = [project.as_str(), "default"];

            if let Some(image) =
                new.image.as_ref().filter(|_| old.as_ref().is_none_or(|old| old.image != new.image))
            {
                let kind = if driver.virtual_machines { "virtual-machine" } else { "container" };
                let has_it = |host: HostId, project| async move {
                    Some(
                        self.hosts
                            .host(fleet, host)
                            .await
                            .ok()?
                            .client()
                            .image(project, image, kind)
                            .await
                            .ok()?
                            .is_some(),
                    )
                };
                if is_on_no_host(fleet, projects, has_it).await {
                    let remedy = "import it into one with `lxc image import` or `incus image import`";
                    refuse(
                        "image_id",
                        format!("image {} is on no host as a {kind} image; {remedy}", quoted(image)),
                    );
                }
            }
            if let Some(profile) =
                new.flavor.as_ref().filter(|_| old.as_ref().is_none_or(|old| old.flavor != new.flavor))
            {
                let has_it = |host: HostId, project| async move {
                    self.hosts.host(fleet, host).await.ok()?.client().has_profile(project, profile).await.ok()
                };
                if is_on_no_host(fleet, projects, has_it).await {
                    refuse(
                        "flavor_id",
                        format!("profile {} is on no host; create it there first", quoted(profile)),
                    );
                }
            }
        }
        Error::check(problems).map(drop)
    }
}

/// A host that gives no answer may have it. So may the first that is enrolled, if there is none yet.
async fn is_on_no_host<'a, F: Future<Output = Option<bool>>>(
    fleet: &Fleet,
    projects: [&'a str; 2],
    has_it: impl Fn(HostId, &'a str) -> F,
) -> bool {
    let mut questions = Vec::new();
    for (id, _) in fleet.hosts.iter().filter(|(_, host)| host.offline.is_none()) {
        questions.extend(projects.map(|project| has_it(*id, project)));
    }
    let answers = join_all(questions).await;
    !answers.is_empty() && answers.iter().all(|answer| *answer == Some(false))
}
