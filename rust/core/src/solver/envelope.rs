//! How far a step can change the information of a logit on dense columns.
//!
//! The largest move of any row bounds that, but a few far rows decide it, which carry little of the information. Let a
//! row have `m` trials, the weight `w` and the chance `p`, and let `r` be its length with the columns on some scales.
//!
//! - A step of length `d` on the inverse scales changes `w` by a share of at most `|1 - 2p| r d`, to first order.
//! - The row's share of the information in any direction is at most `w r^2 L`, if `L` is no less than the largest
//!   eigenvalue of the scaled inverse information.
//! - The mean of the changes under those shares is at most their eighth-power mean.
//!
//! Since `w (1 - 2p)^8` is at most `PEAK m`, the information changes by a share of at most
//! `d (PEAK L sum(m r^10))^(1/8)`, and that sum is known from the first pass.

use super::samples::Guess;
use crate::design::Problem;
use crate::kernel::link::Link;
use crate::linalg::Sparse;
use crate::pass::summary::DataSummary;

const PEAK: f64 = 0.02048;
/// The bound takes a solve for each column, on one thread.
const MAX_COLUMNS: usize = 48;

/// Scales for the data summary, from a sample's `guess` and `glance`, or none if the bound does not apply. Any would give a
/// true bound. Those between a column's spread and its reach give a tight one.
pub fn scales(Problem { design, basis, link, .. }: &Problem, guess: &Guess, glance: &DataSummary) -> Vec<f64> {
    let applies = *link == Link::Logit && design.dense.len() == design.size() && design.size() <= MAX_COLUMNS;
    let scale = |(column, &centre)| (guess.spread(column) * glance.max_abs(column, centre)).sqrt().recip();
    basis.centre.iter().enumerate().filter(|_| applies).map(scale).collect()
}

/// The bound for each step, where `solve` divides by the information. None if a sum is beyond the range of numbers.
pub fn envelope(
    DataSummary { scales, moment, .. }: &DataSummary,
    solve: impl Fn(&[f64]) -> Vec<f64>,
) -> Option<impl Fn(&[f64]) -> f64> {
    let length =
        move |vector: &[f64]| vector.iter().zip(scales).map(|(x, scale)| (x / scale).powi(2)).sum::<f64>().sqrt();
    // Multiplying by the moment first takes out the scale of the weights.
    let one =
        |(j, scale): (usize, &f64)| length(&solve(&Sparse::unit(j).divided(scale / moment).to_dense(scales.len())));
    let power = PEAK * scales.iter().enumerate().map(one).fold(0.0, f64::hypot);
    (moment.is_normal() && power.is_normal()).then_some(move |step: &[f64]| power.powf(0.125) * length(step))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::inspect::mix;
    use crate::linalg::cholesky::Cholesky;
    use crate::linalg::dot;

    /// With one row for each column, or a few more, the bound is as tight as it gets.
    #[test]
    fn no_step_changes_the_information_by_more() {
        let mut tightest = 0.0;
        for seed in 0..4000 {
            let mut draws = (seed << 20..).map(|k| (mix(k + 1) >> 11) as f64 / (1u64 << 52) as f64 - 1.0);
            let mut draw = |len: usize| Vec::from_iter(draws.by_ref().take(len));
            let (size, extra) = (1 + seed as usize % 3, seed as usize / 3 % 5);
            let scales: Vec<f64> = draw(size).into_iter().map(f64::exp).collect();
            let (step, direction, mut summary) = (draw(size), draw(size), DataSummary::default());
            let (mut information, mut before, mut change) = (vec![0.0; size * size], 0.0, 0.0);
            for _ in 0..size + extra {
                let (x, trials, p) = (draw(size), (3.0 * draw(1)[0]).exp(), 0.5 + 0.499 * draw(1)[0]);
                let weight = trials * p * (1.0 - p);
                (0..size * size).for_each(|k| information[k] += weight * x[k / size] * x[k % size]);
                summary.moment += trials * x.iter().zip(&scales).map(|(x, s)| (x * s).powi(2)).sum::<f64>().powi(5);
                before += weight * dot(&x, &direction).powi(2);
                change += weight * dot(&x, &direction).powi(2) * ((1.0 - 2.0 * p) * dot(&x, &step)).abs();
            }
            summary.scales = scales;
            let cholesky = Cholesky::new(information, &vec![0.0; size]);
            let solve = |right: &[f64]| {
                let mut solution = right.to_vec();
                cholesky.solve(&mut solution);
                solution
            };
            tightest = f64::max(tightest, change / before / envelope(&summary, solve).unwrap()(&step));
        }
        assert!((0.999..=1.0).contains(&tightest), "{tightest}");
    }
}
