//! Piecewise polynomials of one variable: the kernel that evaluates them, and the plain way.

pub use crate::kernel::series::Series;

/// One column at `x`, by Clenshaw's recurrence `b_j = c_j + 2 t b_{j+1} - b_{j+2}`, whose sum is `b_0 - t b_1`.
///
/// Models of format 1 depend on every bit of the result, so the order of operations must stay.
pub fn clenshaw(x: f64, breaks: &[f64], pieces: &[Vec<f64>]) -> f64 {
    let piece = breaks[1..pieces.len()].partition_point(|&edge| edge <= x);
    let low = breaks[piece];
    let high = breaks[piece + 1];
    let t = ((x - low) - (high - x)) / (high - low);
    let mut last = 0.0;
    let mut before = 0.0;
    for c in pieces[piece].iter().rev() {
        let next = c + 2.0 * t * last - before;
        before = last;
        last = next;
    }
    last - t * before
}
