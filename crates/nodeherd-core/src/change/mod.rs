//! The one path of every change, whichever door it comes through.
//!
//! ```text
//! Proposal --find_hazards--> Judgement --admit(the door's Consent)--> Permit --cover--> Admitted --> the store
//!    ^                           |
//!    '--withhold-- holds <-------'   (only for a server's files)
//! ```
//!
//! The store saves nothing but an [`Admitted`], and only this module can make one.

mod admit;
mod find;
mod hazard;
mod holds;
mod keys;
mod mandate;
mod operations;
mod renames;
mod trades;

pub use self::admit::{Admitted, AdmittedHosts, NotAdmitted, Permit, admit, agreement, can_move_machines};
pub use self::find::{Evidence, Judgement, PodEvidence, Predecessor, find_hazards, needs_pods};
pub use self::hazard::Harm;
pub use self::holds::Holds;
pub use self::mandate::{Mandate, Stop};
pub use self::trades::Trades;
