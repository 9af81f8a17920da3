//! Keeping a group's machines even over hosts, or over the values of a host setting.
//!
//! No machine is moved for it. It decides where the next one is made, and which one goes first.

use std::collections::BTreeMap;

use super::decide::is_current;
use super::group::{GroupMachines, MachineState};
use super::input::PlannerInput;
use super::template::Template;
use crate::hosts::placement::Load;
use crate::model::machine::HostOrRegion;
use crate::model::spread::Imbalance;

fn count_by_domain<'g>(
    group: &'g GroupMachines<'_>,
    is_counted: impl Fn(&MachineState<'_>) -> bool,
) -> BTreeMap<&'g str, usize> {
    let mut counts = BTreeMap::new();
    for domain in
        group.members.iter().filter(|member| is_counted(member)).filter_map(|member| member.domain.as_deref())
    {
        *counts.entry(domain).or_default() += 1;
    }
    counts
}

impl PlannerInput<'_> {
    fn is_short_of_room(&self, template: &Template, location: &HostOrRegion) -> bool {
        let placement = self.placement(template).ok();
        placement.zip(location.host()).is_some_and(|(placement, host)| placement.shortage(host).is_some())
    }

    /// Where the group's next machine goes.
    pub(super) fn best_location<'l>(
        &self,
        group: &GroupMachines<'_>,
        template: &Template,
        locations: &'l [HostOrRegion],
        last_failed: Option<&HostOrRegion>,
        load: &Load,
    ) -> Option<&'l HostOrRegion> {
        // The current machines are what is left after a roll, so they come first. Counting the outdated ones
        // next keeps the group even while it rolls.
        let current = count_by_domain(group, is_current);
        #[expect(clippy::redundant_closure_for_method_calls, reason = "the path would fix the lifetime")]
        let staying = count_by_domain(group, |member| member.stays());
        locations.iter().min_by_key(|location| {
            let domain = self.fleet.domain_at(&template.spread, location);
            let own = [&current, &staying].map(|counts| counts.get(domain.as_deref()?).copied());
            let instances = location.host().and_then(|host| load.get(&host).copied()).unwrap_or(0);
            (Some(*location) == last_failed, self.is_short_of_room(template, location), own, instances)
        })
    }

    /// How uneven the group is, if new machines at `locations` would make it less so.
    pub(super) fn imbalance(
        &self,
        group: &GroupMachines<'_>,
        template: &Template,
        locations: &[HostOrRegion],
    ) -> Option<Imbalance> {
        let roomy = locations.iter().filter(|location| !self.is_short_of_room(template, location));
        let open: Vec<_> =
            roomy.filter_map(|location| self.fleet.domain_at(&template.spread, location)).collect();
        let mut counts = count_by_domain(group, is_current);
        for domain in &open {
            counts.entry(domain).or_default();
        }
        let mut domains: Vec<_> =
            counts.iter().map(|(domain, count)| ((*domain).to_owned(), *count)).collect();
        domains.sort_by_key(|(_, count)| std::cmp::Reverse(*count));

        let mut excess = BTreeMap::<&str, usize>::new();
        loop {
            let (fullest, most) =
                counts.iter().map(|(domain, count)| (*domain, *count)).max_by_key(|(_, count)| *count)?;
            let emptiest = open.iter().min_by_key(|domain| counts.get(domain.as_str()))?;
            let fewest = counts.entry(emptiest).or_default();
            if most <= *fewest + 1 {
                break;
            }
            *fewest += 1;
            counts.insert(fullest, most - 1);
            *excess.entry(fullest).or_default() += 1;
        }
        if excess.is_empty() {
            return None;
        }
        let dispensable = group.ranked(is_current).into_iter().filter_map(|index| group.members.get(index));
        let surplus = dispensable.filter_map(|member| {
            let left = excess.get_mut(member.domain.as_deref()?)?;
            *left = left.checked_sub(1)?;
            Some(member.machine.name.to_string())
        });
        Some(Imbalance { domains, surplus: surplus.collect() })
    }
}
