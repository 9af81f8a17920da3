//! Kubernetes' quantities, and lists of resources.

use std::collections::BTreeMap;

use serde::Deserialize;

/// Counted in thousandths of a core. All other resources are counted in whole units.
pub const CPU: &str = "cpu";
/// How many pods a Node takes.
pub const PODS: &str = "pods";
/// Those that every Node has.
const STANDARD: [&str; 4] = [CPU, "memory", "ephemeral-storage", PODS];
/// No amount is taken to be larger, so that sums do not overflow.
const MOST: u64 = 1 << 56;
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// The thousandths in a quantity, rounded up. None if it is negative, or no quantity.
pub fn thousandths(text: &str) -> Option<u128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = [whole, fraction].concat().parse().ok()?;
    let place = |suffixes: &[&str]| i32::try_from(suffixes.iter().position(|own| *own == suffix)?).ok();
    let (doublings, tens) = match (place(&BINARY), place(&DECIMAL)) {
        (Some(place), _) => (10 * (place + 1), 0),
        (_, Some(place)) => (0, 3 * (place - 3)),
        _ => (0, i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?)),
    };
    let scaled = digits.saturating_mul(1 << doublings);
    let tens = tens + 3 - i32::try_from(fraction.len()).ok()?;
    let power = 10_u128.saturating_pow(tens.unsigned_abs());
    Some(if tens < 0 { scaled.div_ceil(power) } else { scaled.saturating_mul(power) })
}

/// An amount of a resource as people write it: `1.5 CPU`, `2Gi of memory`.
pub fn spell(resource: &str, amount: u64) -> String {
    let number = spell_amount(resource, amount);
    if resource == CPU { format!("{number} CPU") } else { format!("{number} of {resource}") }
}

/// The same without the resource's name. Bytes that are no whole Mi are rounded down to one.
pub fn spell_amount(resource: &str, amount: u64) -> String {
    let is_bytes = matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-");
    match amount {
        0 => "0".into(),
        _ if resource == CPU => format!("{}.{:03}", amount / 1000, amount % 1000)
            .trim_end_matches('0')
            .trim_end_matches('.')
            .into(),
        _ if is_bytes && amount.is_multiple_of(1 << 30) => format!("{}Gi", amount >> 30),
        _ if is_bytes && amount >= 1 << 20 => format!("{}Mi", amount >> 20),
        _ => amount.to_string(),
    }
}

/// An amount of each resource. One that is not named has 0.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Resources {
    standard: [u64; 4],
    /// In order of name, and without those that have 0.
    other: Vec<(String, u64)>,
}

impl Resources {
    /// The amount of one.
    pub fn get(&self, resource: &str) -> u64 {
        self.iter().find(|(name, _)| *name == resource).map_or(0, |(_, amount)| amount)
    }

    /// Those that have any, with their amounts.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        let other = self.other.iter().map(|(name, amount)| (name.as_str(), *amount));
        STANDARD.into_iter().zip(self.standard).filter(|(_, amount)| *amount > 0).chain(other)
    }

    /// Sets the amount of one.
    pub fn set(&mut self, resource: &str, amount: u64) {
        let amount = amount.min(MOST);
        if let Some((_, own)) = STANDARD.iter().zip(&mut self.standard).find(|(name, _)| **name == resource) {
            *own = amount;
            return;
        }
        self.other.retain(|(name, _)| name != resource);
        self.other.extend((amount > 0).then(|| (resource.into(), amount)));
        self.other.sort();
    }

    /// Adds another's amounts.
    pub fn add(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.set(name, self.get(name) + amount);
        }
    }

    /// Raises each amount to another's, where that is larger.
    pub fn raise_to(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.set(name, self.get(name).max(amount));
        }
    }
}

/// The API server lets only quantities through, so any other text counts as 0.
impl From<BTreeMap<String, String>> for Resources {
    fn from(quantities: BTreeMap<String, String>) -> Self {
        let mut resources = Self::default();
        for (name, quantity) in &quantities {
            let thousandths = thousandths(quantity).unwrap_or(0);
            let amount = if name == CPU { thousandths } else { thousandths.div_ceil(1000) };
            resources.set(name, amount.try_into().unwrap_or(MOST));
        }
        resources
    }
}

#[cfg(test)]
mod tests {
    use super::{spell, thousandths};

    #[test]
    fn every_form_of_a_quantity_is_read_and_rounded_up() {
        for (text, expected) in [
            ("1", 1000),
            ("+.5", 500),
            ("250m", 250),
            ("1n", 1),
            ("1.5Ki", 1_536_000),
            ("2k", 2_000_000),
            ("1e3", 1_000_000),
            ("12E-4", 2),
            ("1E", 10_u128.pow(21)),
            ("9e999", u128::MAX),
        ] {
            assert_eq!(thousandths(text), Some(expected), "{text}");
        }
        for text in ["", "-1", "1.2.3", "1KB", "1 Gi", "Gi", "1e"] {
            assert_eq!(thousandths(text), None, "{text}");
        }
    }

    #[test]
    fn amounts_are_spelt_as_people_write_them() {
        let spelt =
            [("cpu", 10_000), ("cpu", 250), ("memory", 3 << 29), ("memory", 2 << 30), ("nvidia.com/gpu", 2)];
        assert_eq!(
            spelt.map(|(name, amount)| spell(name, amount)),
            ["10 CPU", "0.25 CPU", "1536Mi of memory", "2Gi of memory", "2 of nvidia.com/gpu"]
        );
    }
}
