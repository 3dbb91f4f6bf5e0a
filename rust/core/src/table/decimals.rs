//! Decimals as the nearest `f64`, which is the number that reading their digits gives.
//!
//! A decimal is `units / 10^scale`. Converting `units` and then dividing would round twice, so that 60601 with a scale
//! of 18 would no longer equal 60601.

use std::fmt::Display;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType};
use arrow_schema::DataType;

/// The largest power of ten that an `f64` holds exactly.
const MAX_EXACT_SCALE: i8 = 22;
/// 5^31 < 2^72, so a 128-bit dividend leaves a quotient of 56 bits: the 53 of an `f64` and enough to round them.
const MAX_DIVIDED_SCALE: i8 = 31;

/// None unless the array holds decimals. Values under nulls are arbitrary.
pub(super) fn to_floats(array: &dyn Array) -> Option<Vec<f64>> {
    Some(match *array.data_type() {
        DataType::Decimal32(_, scale) => convert::<Decimal32Type>(array, scale, |units| Some(units.into())),
        DataType::Decimal64(_, scale) => convert::<Decimal64Type>(array, scale, |units| Some(units.into())),
        DataType::Decimal128(_, scale) => convert::<Decimal128Type>(array, scale, Some),
        DataType::Decimal256(_, scale) => convert::<Decimal256Type>(array, scale, |units| units.to_i128()),
        _ => return None,
    })
}

fn convert<T>(array: &dyn Array, scale: i8, as_i128: impl Fn(T::Native) -> Option<i128>) -> Vec<f64>
where
    T: DecimalType<Native: Display>,
{
    let divisor = Divisor::new(scale);
    let nearest = |&units: &T::Native| match (&divisor, as_i128(units)) {
        (Some(divisor), Some(units)) => divisor.divide(units),
        _ => parsed(units, scale),
    };
    array.as_primitive::<T>().values().iter().map(nearest).collect()
}

/// The slow way, which is right for any width and scale.
fn parsed(units: impl Display, scale: i8) -> f64 {
    format!("{units}e{}", -i32::from(scale)).parse().expect("an integer with an exponent is a float")
}

/// 10^scale = 5^scale * 2^scale.
struct Divisor {
    scale: i8,
    power_of_five: u128,
    power_of_ten: f64,
}

impl Divisor {
    fn new(scale: i8) -> Option<Self> {
        (0..=MAX_DIVIDED_SCALE).contains(&scale).then(|| {
            let power_of_five = 5u128.pow(scale as u32);
            Self { scale, power_of_five, power_of_ten: (power_of_five << scale) as f64 }
        })
    }

    #[inline]
    fn divide(&self, units: i128) -> f64 {
        let magnitude = units.unsigned_abs();
        let both_exact = magnitude >> f64::MANTISSA_DIGITS == 0 && self.scale <= MAX_EXACT_SCALE;
        if both_exact || units == 0 {
            return units as i64 as f64 / self.power_of_ten;
        }
        let shift = magnitude.leading_zeros();
        let dividend = magnitude << shift;
        let quotient = dividend / self.power_of_five;
        // A remainder sets the lowest bit, so that a quotient just above a tie is not rounded as one.
        let inexact = u128::from(quotient * self.power_of_five != dividend);
        let rounded = (quotient | inexact) as f64 * 0.5f64.powi(shift as i32 + i32::from(self.scale));
        if units < 0 { -rounded } else { rounded }
    }
}
