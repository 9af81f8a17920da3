//! The reasons of the Kubernetes Events that nodeherd writes.

/// Why an Event is written. The variant's name is the Event's `reason`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub enum EventReason {
    /// Labels or taints were written.
    Updated,
    /// A drain has begun.
    Draining,
    /// A drain that someone asked for is over.
    Drained,
    /// An eviction was refused, or an opt-out is in the way.
    EvictionBlocked,
    /// A step of an operation has begun.
    OperationStep,
    /// Every step of an operation has passed.
    OperationSucceeded,
    /// A step of an operation has failed.
    OperationFailed,
    /// A change in a server's files waits for an approval, or is invalid.
    Held,
    /// The Node cannot be brought into step.
    OutOfStep,
    /// The Nodes carry an object's spec.
    Ready,
    /// An object is invalid, or its Nodes cannot be brought into step.
    Stalled,
}

impl EventReason {
    /// Whether someone should look.
    pub fn is_warning(self) -> bool {
        match self {
            Self::Updated
            | Self::Draining
            | Self::Drained
            | Self::OperationStep
            | Self::OperationSucceeded
            | Self::Ready => false,
            Self::Stalled | Self::EvictionBlocked | Self::OperationFailed | Self::Held | Self::OutOfStep => {
                true
            }
        }
    }
}
