//! Operations: which Node goes next, its steps, and what is cleared away afterwards.
//!
//! ```text
//! check -> (its turn) -> drain -> run -> reboot -> verify -> done
//!   '-> skipped            '------'-------'---------'-> failed: it keeps its place, and the rest stop
//! ```

mod pod;
mod steps;
mod tidy;
