//! Times and durations, which are stored as ticks and read as days.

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

/// Whether two different times are the same number of days. Today, days have steps of about 300 nanoseconds.
pub(super) fn any_merge(mut nanoseconds: Vec<i64>) -> bool {
    if nanoseconds.iter().all(|time| time % 1000 == 0) {
        return false;
    }
    nanoseconds.sort_unstable();
    nanoseconds.dedup();
    nanoseconds.windows(2).any(|pair| days(pair[0]) == days(pair[1]))
}
