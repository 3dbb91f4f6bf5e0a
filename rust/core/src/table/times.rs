//! Times and durations, which are stored as ticks and read as days.

use std::sync::OnceLock;

use arrow_buffer::NullBuffer;
use arrow_schema::TimeUnit;

use crate::kernel::strided::Strided;

const MICROSECONDS_PER_DAY: f64 = 86_400e6;
pub(super) const NANOSECONDS_PER_DAY: f64 = 86_400e9;

pub(super) fn ticks_per_day(unit: TimeUnit) -> f64 {
    match unit {
        TimeUnit::Second => 86_400.0,
        TimeUnit::Millisecond => 86_400e3,
        TimeUnit::Microsecond => MICROSECONDS_PER_DAY,
        TimeUnit::Nanosecond => NANOSECONDS_PER_DAY,
    }
}

/// Nanoseconds since 1970 have more digits than an `f64`. Going through whole microseconds, which do not, gives a
/// moment the same number of days in every unit.
fn days(nanoseconds: i64) -> f64 {
    let microseconds = (nanoseconds / 1000) as f64 + (nanoseconds % 1000) as f64 / 1000.0;
    microseconds / MICROSECONDS_PER_DAY
}

pub(super) fn nanoseconds_as_days(values: &Strided, rows: impl Iterator<Item = usize>, out: &mut [f64]) {
    let mut ticks = vec![0; out.len()];
    values.gather_integers(rows, &mut ticks);
    for (place, nanoseconds) in out.iter_mut().zip(ticks) {
        *place = days(nanoseconds);
    }
}

/// The chunks of a column of nanoseconds. They are searched only if the column serves as labels, and then once.
#[derive(Clone, Default)]
pub(super) struct Nanoseconds {
    chunks: Vec<(Strided, Option<NullBuffer>)>,
    any_merge: OnceLock<bool>,
}

impl Nanoseconds {
    pub fn push(&mut self, ticks: Strided, nulls: Option<NullBuffer>) {
        self.chunks.push((ticks, nulls));
    }

    /// Whether two different times are the same number of days. Around 2030, days have steps of 300 nanoseconds.
    pub fn any_merge(&self) -> bool {
        *self.any_merge.get_or_init(|| {
            let mut times: Vec<i64> =
                self.chunks.iter().flat_map(|(ticks, nulls)| without_nulls(ticks, nulls.as_ref())).collect();
            if times.iter().all(|time| time % 1000 == 0) {
                return false;
            }
            times.sort_unstable();
            times.dedup();
            times.windows(2).any(|pair| days(pair[0]) == days(pair[1]))
        })
    }
}

fn without_nulls(ticks: &Strided, nulls: Option<&NullBuffer>) -> Vec<i64> {
    let mut times = vec![0; ticks.len()];
    ticks.read_integers(0, &mut times);
    match nulls {
        Some(nulls) => nulls.valid_indices().map(|row| times[row]).collect(),
        None => times,
    }
}
