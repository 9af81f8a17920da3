//! The kinds of scalar that fields take.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use nodeherd_core::capi::names::{is_dns_label, is_subdomain, is_template_kind, is_version};
use nodeherd_core::machine::user_data::STARTS;
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::name::{Name, NodePattern};
use nodeherd_core::model::text::Invalid;
use nodeherd_core::model::timeout::Timeout;
use nodeherd_core::model::window;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserializer, Unexpected, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::mirror::Mirror;

const MAX_USER_DATA: usize = 256 << 10;
const MAX_TOKEN: usize = 16 << 10;
const MAX_PATH: usize = 1024;
const DNS_NAME: &str = "lower-case letters, digits, '-' and '.', with a letter or digit at each end";

/// An editor's YAML parser makes a number of `007`, where ours keeps the text.
pub(super) const ANY_SCALAR: [&str; 3] = ["string", "number", "boolean"];

/// Why some text is not the value that is wanted.
pub(super) enum Wrong {
    /// It is not of this form. The reader adds what it found, unless that may be a secret.
    Expected(String),
    Invalid(Invalid),
}

impl Wrong {
    pub fn into_error<E: de::Error>(self) -> E {
        match self {
            Self::Expected(what) => E::invalid_value(Unexpected::Other("another value"), &what.as_str()),
            Self::Invalid(invalid) => E::custom(invalid),
        }
    }
}

pub(super) fn expect(text: &str, is_right: bool, what: &str) -> Result<String, Wrong> {
    if is_right { Ok(text.into()) } else { Err(Wrong::Expected(what.into())) }
}

fn parse<T: FromStr<Err = Invalid>>(text: &str) -> Result<T, Wrong> {
    text.parse().map_err(Wrong::Invalid)
}

/// Reads a string, a number or a boolean as text. It holds what to ask for otherwise.
pub(super) struct AnyScalar<'a>(pub &'a str);

impl Visitor<'_> for AnyScalar<'_> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.into())
    }

    /// Magnum stores these as Python prints them.
    fn visit_bool<E>(self, value: bool) -> Result<String, E> {
        Ok(if value { "True" } else { "False" }.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(Value::from(number).to_string())
    }
}

/// Declares a scalar type: what it is stored as, how its text is checked, and its JSON Schema. With
/// `or_number`, a request may give it as a number, and the text says what is expected. With `named`,
/// the schema defines it once under that name.
macro_rules! scalar {
    (@read $deserializer:ident) => { String::deserialize($deserializer)? };
    (@read $deserializer:ident $expected:literal) => { $deserializer.deserialize_any(AnyScalar($expected))? };
    (
        $(#[$doc:meta])* $name:ident($stored:ty) $(named $definition:literal)? $(or_number $expected:literal)?,
        $check:expr,
        $schema:tt
    ) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub(crate) struct $name(pub $stored);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let check: fn(&str) -> Result<$stored, Wrong> = $check;
                check(&scalar!(@read deserializer $($expected)?)).map(Self).map_err(Wrong::into_error)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.0.serialize(serializer)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                [$($definition,)? stringify!($name)][0].into()
            }

            fn inline_schema() -> bool {
                Self::schema_name() == stringify!($name)
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }

        impl Mirror for $name {
            type Stored = $stored;

            fn into_stored(self) -> $stored {
                self.0
            }

            fn from_stored(stored: &$stored) -> Self {
                Self(stored.to_owned())
            }
        }
    };
}

scalar!(FreeText(String), |text| Ok(text.into()), {"type": ANY_SCALAR});

scalar!(
    /// Such as a role or an id.
    ShortText(String) named "text",
    |text| {
        let fits = (1..=255).contains(&text.chars().count()) && !text.chars().any(char::is_control);
        expect(text, fits, "1 to 255 printable characters")
    },
    {"type": ANY_SCALAR, "minLength": 1, "maxLength": 255}
);

scalar!(ObjectName(Name), parse, {"type": ANY_SCALAR, "minLength": 1, "maxLength": 255});

scalar!(NodeName(NodePattern), parse, {"type": ["string", "number"], "pattern": "^[a-z0-9.*?-]{1,253}$"});

scalar!(
    Duration(Timeout) named "duration",
    parse,
    {"type": ["string", "integer"], "minimum": 0, "maximum": 0, "examples": ["30s", "10m", "1h30m", "0s", "never"]}
);

scalar!(
    /// With no wait at all, machines would be made and deleted as fast as the driver can.
    PositiveDuration(Timeout) named "positiveDuration",
    |text| {
        let wait: Timeout = parse(text)?;
        expect(text, wait.is_at_least_a_second(), "at least 1s").map(|_| wait)
    },
    {"type": "string", "examples": ["30s", "10m", "1h30m", "never"]}
);

scalar!(
    Amount(nodeherd_core::model::machine_spec::Amount) named "amount" or_number "a count, or a share such as 25%",
    parse,
    {"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9]+%?$"}
);

scalar!(
    Positive(u32) or_number "a whole number from 1 to 2147483647",
    |text| {
        let number = text.parse::<i32>().ok().filter(|number| *number >= 1).map(i32::unsigned_abs);
        number.ok_or_else(|| Wrong::Expected(format!("a whole number from 1 to {}", i32::MAX)))
    },
    {"type": "integer", "minimum": 1}
);

scalar!(
    TechnicalId(String),
    |text| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
        let fits = (1..=200).contains(&text.len()) && text.chars().all(is_allowed);
        expect(text, fits, "1 to 200 letters, digits and -_.:")
    },
    {"type": "string", "pattern": "^[A-Za-z0-9_.:-]{1,200}$"}
);

scalar!(
    /// The path of a file of credentials. If it is rather the file's text, the error does not quote it.
    FilePath(String),
    |text| {
        let is_json = text.starts_with('{') && text.contains('"');
        if text.len() > MAX_PATH || text.trim().contains('\n') || is_json {
            return Err(Wrong::Invalid(Invalid("give the path of a file here, and not its contents".into())));
        }
        Ok(text.into())
    },
    {"type": "string"}
);

scalar!(
    ServerUrl(String),
    |text| {
        let url = text.trim_end_matches('/');
        let host = url.strip_prefix("https://").unwrap_or_default();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:[]".contains(c);
        expect(url, (1..=255).contains(&host.len()) && host.chars().all(is_allowed), "https://HOST:PORT")
    },
    {"type": "string", "pattern": "^https://"}
);

scalar!(
    JoinToken(String) or_number "a string",
    |text| join_token(text).map(|token| token.expose().into()).map_err(Wrong::Invalid),
    {"type": ["string", "number"]}
);

scalar!(UserData(String) or_number "a string", user_data, {"type": "string"});

scalar!(
    MetadataKey(String),
    |text| expect(text, (1..=4096).contains(&text.len()), "1 to 4096 bytes"),
    {"type": ANY_SCALAR, "minLength": 1}
);

scalar!(
    MetadataValue(String),
    |text| expect(text, text.len() <= 4096 && !text.contains('\0'), "at most 4096 bytes, with no NUL"),
    {"type": ANY_SCALAR}
);

scalar!(
    Spread(nodeherd_core::model::spread::Spread),
    parse,
    {"type": "string", "examples": ["hosts", "none", "user.rack"]}
);

scalar!(Day(window::Day), parse, {"type": "string", "examples": ["Mon", "Sat"]});
scalar!(TimeOfDay(window::TimeOfDay), parse, {"type": "string", "pattern": "^[0-9]{1,2}:[0-9]{2}$"});
scalar!(TimeZone(window::Zone), parse, {"type": "string", "examples": ["UTC", "Europe/Berlin"]});
scalar!(
    ConditionStatus(String) or_number "True, False or Unknown",
    |text| {
        let known = ["True", "False", "Unknown"].into_iter().find(|status| status.eq_ignore_ascii_case(text));
        known.map(Into::into).ok_or_else(|| Wrong::Expected("True, False or Unknown".into()))
    },
    {"type": ["string", "boolean"], "examples": ["True", "False", "Unknown"]}
);
scalar!(
    Image(String),
    |text| expect(text, (1..=512).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic()), "an image such as example.com/tools:1"),
    {"type": "string", "minLength": 1, "maxLength": 512}
);
scalar!(
    /// One word of a command, which may be a whole script.
    Argument(String),
    |text| expect(text, text.len() <= 16 << 10 && !text.contains('\0'), "at most 16 KiB, with no NUL"),
    {"type": ANY_SCALAR}
);

// The forms and limits from here on are those of Cluster API's schema.

scalar!(
    Namespace(String),
    |text| expect(text, is_dns_label(text), "up to 63 lower-case letters, digits and '-'"),
    {"type": ANY_SCALAR, "minLength": 1, "maxLength": 63}
);

scalar!(
    ClusterName(String),
    |text| expect(text, text.len() <= 63 && is_subdomain(text), &format!("up to 63 {DNS_NAME}")),
    {"type": ANY_SCALAR, "minLength": 1, "maxLength": 63}
);

scalar!(DnsName(String), |text| expect(text, is_subdomain(text), DNS_NAME), {"type": ANY_SCALAR, "minLength": 1});

scalar!(
    TemplateKind(String),
    |text| expect(text, is_template_kind(text), "a kind such as OpenStackMachineTemplate"),
    {"type": "string", "minLength": 1}
);

scalar!(
    KubernetesVersion(String),
    |text| expect(text, is_version(text), "a whole version such as v1.34.3"),
    {"type": "string", "minLength": 1}
);

scalar!(
    NodeNameTemplate(String),
    |text| expect(text, (1..=253).contains(&text.len()), "1 to 253 bytes"),
    {"type": ANY_SCALAR, "minLength": 1, "maxLength": 253}
);

scalar!(
    Command(String),
    |text| expect(text, (1..=10240).contains(&text.len()), "1 to 10240 bytes"),
    {"type": "string", "minLength": 1}
);

/// A join token as it was pasted or saved. It goes into user data, so it must be one word.
pub fn join_token(text: &str) -> Result<Secret, Invalid> {
    let text = text.trim();
    if (1..=MAX_TOKEN).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic()) {
        Ok(Secret::new(text))
    } else {
        Err(Invalid("a join token is one word of printable ASCII, of at most 16 KiB".into()))
    }
}

fn user_data(text: &str) -> Result<String, Wrong> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let fault = if text.len() > MAX_USER_DATA {
        format!("it is larger than the limit of {} KiB", MAX_USER_DATA >> 10)
    } else if STARTS.iter().any(|start| text.starts_with(start)) {
        return Ok(text);
    } else {
        format!("cloud-init would ignore it; its first line must start with one of: {}", STARTS.join(", "))
    };
    Err(Wrong::Invalid(Invalid(fault)))
}
