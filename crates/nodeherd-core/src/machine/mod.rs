//! Machines that groups make: what is declared, what is on record, and what to do next.
//!
//! ```text
//! listings --sync--> Ledger --decide--> who comes and goes --> Steps --(a driver)--> Outcomes --> Ledger
//! ```
//!
//! The marks on a machine are the record. The ledger adds what marks cannot hold: that a machine has
//! been asked for, which is stored before the driver is called, and why one is leaving.

mod decide;
mod explain_metadata;
mod flavors;
mod forecast;
mod group;
mod input;
mod ledger;
mod listing;
pub mod metadata;
mod pass;
mod release;
mod report;
mod shape;
mod spread;
mod step_history;
mod steps;
mod template;
pub mod user_data;

pub use self::flavors::flavors_to_look_up;
pub use self::forecast::{Forecast, MachineFate};
pub use self::input::PlannerInput;
pub use self::ledger::{adopt_machines, note_topology};
pub use self::listing::{MachineListing, MachineListings, Marks, ObservedMachine, Power, ownership_conflict};
pub use self::pass::Pass;
pub use self::release::machine_losses;
pub use self::report::{MachinePhase, MachineReport};
pub use self::step_history::StepHistory;
pub use self::steps::{ErrorClass, ProviderError, Step, StepAction, StepOutcome, record_outcome};
pub(crate) use self::steps::{remove_failed_launch, start_removal};
pub use self::template::Template;
