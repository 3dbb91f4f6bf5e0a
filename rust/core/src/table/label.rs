//! The value that names a level.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use crate::kernel::inspect::mix;
use crate::names::Label;

impl Label {
    pub fn number(x: f64) -> Self {
        if x.fract() == 0.0 && x.abs() < 1e38 { Self::Integer(x as i128) } else { Self::Real(x) }
    }

    /// None unless the bytes are UTF-8.
    pub fn text(bytes: &[u8]) -> Option<Self> {
        Some(Self::Text(str::from_utf8(bytes).ok()?.to_owned()))
    }

    /// NaN for text.
    pub fn as_number(&self) -> f64 {
        match self {
            Self::Integer(x) => *x as f64,
            Self::Real(x) => *x,
            Self::Text(_) => f64::NAN,
        }
    }

    /// A hash that is the same in every process. Integers of up to 64 bits never collide.
    pub fn key(&self) -> u64 {
        match self {
            Self::Integer(x) => mix(*x as u64),
            Self::Real(x) => mix(x.to_bits()),
            Self::Text(text) => text.as_bytes().chunks(8).fold(mix(!(text.len() as u64)), |hash, bytes| {
                let mut word = [0; 8];
                word[..bytes.len()].copy_from_slice(bytes);
                mix(hash ^ u64::from_le_bytes(word))
            }),
        }
    }
}

impl Eq for Label {}

impl Hash for Label {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Integer(x) => x.hash(state),
            Self::Real(x) => x.to_bits().hash(state),
            Self::Text(text) => text.hash(state),
        }
    }
}

/// Numbers in their order, then text by code point.
impl Ord for Label {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            _ => self.as_number().total_cmp(&other.as_number()),
        }
    }
}

impl PartialOrd for Label {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
