//! Which host gets a new instance.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use super::{Fleet, Host, Id, Project, Scheduling};
use crate::hosts::fit::{Fit, Fits};
use crate::model::problem::{Kind, Problem};
use crate::model::text::{quoted, some_of};

/// How many instances each host has, reserved ones included.
pub type Load = HashMap<Id, usize>;

#[derive(Debug, Clone, Copy)]
enum Target {
    Any,
    Host(Id),
    Group(Id),
}

/// Why a host is not eligible.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Objection {
    /// Another host is the target, or a group that it is not in.
    NotTargeted,
    /// It is in none of the project's groups.
    OutsideProject,
    /// It has someone else's project of the same name.
    ForeignProject,
    /// It takes only launches aimed at it.
    Manual,
    /// It takes only launches aimed at it or at one of its groups.
    GroupOnly,
    /// It is being drained.
    Draining,
    /// It failed its last health check.
    Offline,
    /// It cannot run this instance, for this reason.
    Unfit(String),
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotTargeted => "outside the target",
            Self::OutsideProject => "outside the project's restricted.cluster.groups",
            Self::ForeignProject => "it has a project of this name that nodeherd did not make; user.nodeherd.managed=true hands that over",
            Self::Manual => "scheduler.instance is manual",
            Self::GroupOnly => "scheduler.instance is group, and no group is the target",
            Self::Draining => "being drained",
            Self::Offline => "offline", Self::Unfit(why) => why,
        })
    }
}

/// A placement with its reasons.
#[derive(Debug, Clone)]
pub struct Choice {
    /// The name of the chosen host, or why there is none.
    pub chosen: Result<String, Problem>,
    /// Each host's name and load, and why it is not eligible.
    pub hosts: Vec<(String, usize, Option<Objection>)>,
    /// What each host lacks that is eligible, and short of room.
    pub shortages: BTreeMap<String, String>,
}

/// A launch whose target the caller may use.
#[derive(Debug, Clone, Copy)]
pub struct Placement<'a> {
    fleet: &'a Fleet,
    project: &'a Project,
    target: Target,
    is_admin: bool,
    fits: &'a Fits,
}

static NOTHING_KNOWN: Fits = Fits::new();

impl<'a> Placement<'a> {
    /// Checks a target: empty, a host, or `@GROUP`. A group that is not allowed is refused alike
    /// whether or not it exists.
    pub fn new(
        fleet: &'a Fleet,
        project: &'a Project,
        target: &str,
        is_admin: bool,
    ) -> Result<Self, Problem> {
        let forbidden = |message: String| Err(Problem::new(Kind::Forbidden, message));
        let outside = || format!("{} is outside the project's restricted.cluster.groups", quoted(target));
        if !target.is_empty() && !is_admin && !project.lets_tenants_target() {
            return forbidden(
                "this project lets only admins name a target; it needs restricted.cluster.target=allow"
                    .into(),
            );
        }
        let target = match target.strip_prefix('@') {
            None if target.is_empty() => Target::Any,
            Some("") => return Err(Problem::new(Kind::Malformed, "the target @ names no group")),
            Some(name) => match fleet.group(name) {
                Ok((id, _)) if project.allows(id) => Target::Group(id),
                Err(problem) if project.groups.is_empty() => {
                    return Err(Problem { kind: Kind::Malformed, ..problem });
                }
                _ => return forbidden(outside()),
            },
            None => match fleet.host(target)? {
                (id, host) if project.admits(host) => Target::Host(id),
                _ => return forbidden(outside()),
            },
        };
        Ok(Self { fleet, project, target, is_admin, fits: &NOTHING_KNOWN })
    }

    /// Goes by how well the hosts suit the instance. One that has not been asked is taken to suit it.
    #[must_use]
    pub fn knowing(self, fits: &'a Fits) -> Self {
        Self { fits, ..self }
    }

    /// What a host lacks, if it is short of room for the instance.
    pub fn shortage(&self, id: Id) -> Option<&'a str> {
        if let Some(Fit::Short(what) | Fit::Full(what)) = self.fits.get(&id) { Some(what) } else { None }
    }

    /// Whether a host is within the target.
    pub fn targets(&self, id: Id, host: &Host) -> bool {
        match self.target {
            Target::Any => true,
            Target::Host(target) => target == id,
            Target::Group(target) => host.groups.contains(&target),
        }
    }

    /// Why a host is not eligible, if it is not.
    pub fn objection(&self, id: Id, host: &Host) -> Option<Objection> {
        match (self.target, host.scheduling) {
            _ if !self.targets(id, host) => Some(Objection::NotTargeted),
            _ if !self.project.admits(host) => Some(Objection::OutsideProject),
            (Target::Any | Target::Group(_), Scheduling::Manual) => Some(Objection::Manual),
            (Target::Any, Scheduling::Group) => Some(Objection::GroupOnly),
            _ if self.project.is_shut_out_of(host) => Some(Objection::ForeignProject),
            _ if host.draining => Some(Objection::Draining),
            _ if host.offline.is_some() => Some(Objection::Offline),
            _ => match self.fits.get(&id)? {
                Fit::Unfit(why) => Some(Objection::Unfit(why.clone())),
                Fit::Fits | Fit::Short(_) | Fit::Full(_) => None,
            },
        }
    }

    /// The eligible hosts, in order of enrolment.
    pub fn eligible(&self) -> impl Iterator<Item = Id> {
        self.fleet.hosts.iter().filter(|(id, host)| self.objection(**id, host).is_none()).map(|(id, _)| *id)
    }

    /// The choice, and the verdict on each host that the caller may know of.
    pub fn explain(&self, load: &Load) -> Choice {
        let hosts = self.fleet.hosts.iter().filter(|(_, host)| self.is_admin || self.project.admits(host));
        let verdict = |(id, host): (&Id, &std::sync::Arc<Host>)| {
            (host.name.clone(), load.get(id).copied().unwrap_or_default(), self.objection(*id, host))
        };
        let name = |id| self.fleet.hosts.get(&id).map(|host| host.name.clone()).unwrap_or_default();
        let shortages =
            self.eligible().filter_map(|id| Some((name(id), self.shortage(id)?.to_owned()))).collect();
        Choice { chosen: self.choose(load).map(name), shortages, hosts: hosts.map(verdict).collect() }
    }

    /// The eligible host with the fewest instances. Among equals it is the one enrolled first.
    pub fn choose(&self, load: &Load) -> Result<Id, Problem> {
        let rank = |id: &Id| {
            let is_full = matches!(self.fits.get(id), Some(Fit::Full(_)));
            (is_full, self.shortage(*id).is_some(), load.get(id).copied().unwrap_or_default())
        };
        self.eligible().min_by_key(rank).ok_or_else(|| {
            let mut hosts: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for (id, host) in &self.fleet.hosts {
                let objection = self.objection(*id, host).filter(|objection| {
                    !matches!(objection, Objection::NotTargeted | Objection::OutsideProject)
                });
                if let Some(objection) = objection {
                    hosts.entry(objection.to_string()).or_default().push(&host.name);
                }
            }
            let reasons: Vec<_> =
                hosts.iter().map(|(why, names)| format!("{}: {why}", some_of(names, 3))).collect();
            let why = match (reasons.is_empty(), self.fleet.hosts.is_empty()) {
                (_, true) => "there are no hosts; enrol one with `nodeherd host add`".into(),
                (true, _) => "none is both in the target and open to the project".into(),
                _ => reasons.join("; "),
            };
            Problem::new(Kind::Malformed, format!("no host can take the instance: {why}"))
        })
    }
}
