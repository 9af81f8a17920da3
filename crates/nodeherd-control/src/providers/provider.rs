//! The interface of a driver whose machines are in the ledger.

use std::collections::BTreeSet;

use futures::future::BoxFuture;
use nodeherd_core::hosts::fit::Fits;
use nodeherd_core::machine::metadata::MetadataEdit;
use nodeherd_core::machine::{MachineListing, StepOutcome, Template};
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::machine::{HostOrRegion, Machine, Quantities};

/// One scope, for one cluster. It decides nothing; [`nodeherd_core::machine::StepAction`] says how each call ends.
pub(crate) trait Provider: Send + Sync {
    /// Lists the cluster's machines. A host or region that is not listed whole is left out, with its error.
    fn list(&self) -> BoxFuture<'_, MachineListing>;

    /// What a machine of a flavor has, if the driver can be asked and says.
    fn capacity<'a>(&'a self, flavor: Option<&'a str>) -> BoxFuture<'a, Option<Quantities>>;

    /// How well each of the places that were `reached` suits a group's next machine, if the driver chooses hosts.
    fn fits<'a>(
        &'a self,
        _template: &'a Template,
        _reached: &'a BTreeSet<HostOrRegion>,
    ) -> BoxFuture<'a, Fits> {
        Box::pin(async { Fits::new() })
    }

    /// Makes a machine with its marks. It is called once for each, and must not ask twice.
    fn create<'a>(
        &'a self,
        machine: &'a Machine,
        template: &'a Template,
        user_data: &'a Secret,
    ) -> BoxFuture<'a, StepOutcome>;

    /// Starts a machine that a listing has shown as never started.
    fn start<'a>(&'a self, machine: &'a Machine) -> BoxFuture<'a, StepOutcome>;

    /// Asks for one machine directly.
    fn probe<'a>(&'a self, machine: &'a Machine) -> BoxFuture<'a, StepOutcome>;

    /// Changes a machine's metadata.
    fn set_metadata<'a>(&'a self, machine: &'a Machine, edit: &'a MetadataEdit)
    -> BoxFuture<'a, StepOutcome>;

    /// Takes our marks off a machine, and changes nothing else.
    fn unmark<'a>(&'a self, machine: &'a Machine) -> BoxFuture<'a, StepOutcome>;

    /// Deletes a machine that still bears its marks.
    fn delete<'a>(&'a self, machine: &'a Machine) -> BoxFuture<'a, StepOutcome>;
}
