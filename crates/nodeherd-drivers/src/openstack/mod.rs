//! OpenStack: `clouds.yaml`, Keystone and Nova.
//!
//! ```text
//! clouds.yaml --files--> Cloud --> Connection (token, catalog) --> Nova (one project and region) --> servers
//! ```

mod cloud;
mod connection;
mod files;
mod keystone;
mod names;
mod nova;
mod reply;
mod server_groups;
mod servers;
mod settings;
mod spreading;
pub mod tags;

pub use self::cloud::Cloud;
pub use self::connection::Connection;
pub use self::keystone::{Identity, Keystone};
pub use self::nova::Nova;
pub use self::servers::{Creation, Server};

/// A service in the catalog.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    /// Servers and flavors.
    Nova,
    /// Images.
    Glance,
    /// Networks.
    Neutron,
}

impl Service {
    const ALL: [Self; 3] = [Self::Nova, Self::Glance, Self::Neutron];

    /// Its type in the catalog, which also starts the names of its settings.
    fn kind(self) -> &'static str {
        match self {
            Self::Nova => "compute",
            Self::Glance => "image",
            Self::Neutron => "network",
        }
    }

    /// What an endpoint that names no version lacks.
    fn version(self) -> &'static str {
        match self {
            Self::Nova => "v2.1",
            Self::Glance => "v2",
            Self::Neutron => "v2.0",
        }
    }
}

/// Why OpenStack could not be used. None holds a credential or user data.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The cloud's settings, or a name in a group's, are unusable.
    #[error("{0}")]
    Config(String),
    /// Keystone did not answer as it should. A retry may help.
    #[error("Keystone at {url} {fault}")]
    Keystone {
        /// Its address.
        url: String,
        /// What it did.
        fault: String,
    },
    /// The request was not sent.
    #[error("{0:?} cannot be reached: {1}")]
    Unreachable(Service, String),
    /// The request was sent, and no usable answer came.
    #[error("{0:?} gave no usable answer: {1}")]
    Unanswered(Service, String),
    /// The answer was an error.
    #[error("{service:?} answered {code}{}", message.as_ref().map_or(String::new(), |message| format!(": {message}")))]
    Status {
        /// Who was asked.
        service: Service,
        /// The HTTP status.
        code: u16,
        /// The service's own words. A proxy's page has none.
        message: Option<String>,
    },
}

impl Error {
    /// Whether the request may have been carried out all the same.
    pub fn leaves_doubt(&self) -> bool {
        match self {
            Self::Unanswered(..) => true,
            // 408 and 499 are what proxies say when they stop waiting.
            Self::Status { code, .. } => !(400..499).contains(code) || *code == 408,
            Self::Config(_) | Self::Keystone { .. } | Self::Unreachable(..) => false,
        }
    }

    /// Whether a quota stands in the way. Nova refuses with the same 403 for its policy, so only its words tell.
    pub fn is_over_quota(&self) -> bool {
        matches!(self, Self::Status { code: 403 | 413, message: Some(message), .. } if message.contains("Quota exceeded"))
    }

    /// The HTTP status, if there was one.
    pub fn code(&self) -> Option<u16> {
        if let Self::Status { code, .. } = self { Some(*code) } else { None }
    }
}
