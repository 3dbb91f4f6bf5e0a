//! The kernels for responses with several levels.

use super::*;
use crate::kernel::levels::{self, RowMatrices};

const LEVELS: usize = 4;

/// Padded with zeros.
fn row_levels(len: usize) -> Vec<f64> {
    (0..padded(len)).map(|i| if i < len { (mix(i as u64) % LEVELS as u64) as f64 } else { 0.0 }).collect()
}

fn row(panel: &Panel, columns: usize, i: usize) -> Vec<f64> {
    (0..columns).map(|k| panel.column(k)[i]).collect()
}

/// Values up to `size`, with `special` in one column of each row.
fn spread(len: usize, size: f64, special: f64) -> Panel {
    let mut values = panel(len, LEVELS);
    for (i, level) in row_levels(len).into_iter().enumerate() {
        for k in 0..LEVELS {
            let value = &mut values.column_mut(k)[i];
            *value = if k == level as usize { special } else { size * *value };
        }
    }
    values
}

#[test]
fn softmax_matches_its_formula() {
    for_each_length(|len| {
        let predictors = spread(len, 300.0, f64::NEG_INFINITY);
        let mut probabilities = spread(len, 300.0, f64::NEG_INFINITY);
        let mut ln_totals = vec![0.0; padded(len)];
        levels::softmax(&mut probabilities, &mut ln_totals);
        for (i, &ln_total) in ln_totals[..len].iter().enumerate() {
            let odds: Vec<f64> = row(&predictors, LEVELS, i).iter().map(|eta| eta.exp()).collect();
            let total: f64 = odds.iter().sum();
            assert_near(ln_total, total.ln(), 1e-14, 1e-14);
            for (got, odds) in row(&probabilities, LEVELS, i).into_iter().zip(odds) {
                assert_near(got, odds / total, 1e-12, 0.0);
            }
        }
    });
}

#[test]
fn softmax_spreads_nan_over_its_row() {
    for_each_length(|len| {
        let mut probabilities = spread(len, 1.0, f64::NAN);
        let mut ln_totals = vec![0.0; padded(len)];
        levels::softmax(&mut probabilities, &mut ln_totals);
        assert!((0..LEVELS).flat_map(|k| probabilities.column(k)).chain(&ln_totals).all(|x| x.is_nan()));
    });
}

#[test]
fn multinomial_derivatives_match_their_formulas() {
    for_each_length(|len| {
        for size in [2.0, 200.0] {
            let weights = weights(len);
            let margins = spread(len, size, f64::INFINITY);
            let mut scores = panel(len, LEVELS);
            let mut factors = vec![0.0; padded(len)];
            let totals = levels::multinomial_derivatives(&weights, &margins, &mut scores, &mut factors);

            let others = |i: usize| row(&margins, LEVELS, i).iter().map(|margin| (-margin).exp()).sum::<f64>();
            assert_near(totals.log_likelihood, -total(len, |i| weights[i] * others(i).ln_1p()), 1e-13, 0.0);
            for i in 0..padded(len) {
                assert_near(factors[i], if i < len { -1.0 / weights[i] } else { 0.0 }, 1e-15, 0.0);
                for (score, margin) in row(&scores, LEVELS, i).into_iter().zip(row(&margins, LEVELS, i)) {
                    assert_near(score, weights[i] * (-margin).exp() / (1.0 + others(i)), 1e-12, 0.0);
                }
            }
        }
    });
}

/// `F`, `F'` and `F''`.
fn distribution(link: Link, x: f64) -> [f64; 3] {
    if x.is_infinite() {
        return [f64::from(x > 0.0), 0.0, 0.0];
    }
    if link == Link::Logit {
        let below = 1.0 / (1.0 + (-x).exp());
        let above = 1.0 / (1.0 + x.exp());
        return [below, below * above, below * above * (above - below)];
    }
    let density = (-x * x / 2.0).exp() / std::f64::consts::TAU.sqrt();
    [libm::erfc(-x / std::f64::consts::SQRT_2) / 2.0, density, -x * density]
}

/// The log-likelihood, the scores and the diagonal of rows with these two margins.
fn ordinal(link: Link, weights: &[f64], margins: impl Fn(usize) -> [f64; 2]) -> (f64, Panel, Panel) {
    let len = weights.len();
    let mut values = panel(len, 2);
    for i in 0..len {
        [values.column_mut(0)[i], values.column_mut(1)[i]] = margins(i);
    }
    let mut scores = panel(len, 2);
    let mut diagonal = panel(len, 2);
    let totals = levels::ordinal_derivatives(link, weights, &values, &mut scores, &mut diagonal, &mut vec![0.0; len]);
    (totals.log_likelihood, scores, diagonal)
}

#[test]
fn ordinal_derivatives_match_their_formulas() {
    for_each_length(|len| {
        let weights = weights(len);
        let centres = values(len, 1);
        let margins = |i: usize| match i % 7 {
            0 => [f64::INFINITY, 20.0 * centres[i]],
            1 => [20.0 * centres[i], f64::INFINITY],
            2 => [f64::INFINITY; 2],
            width => [20.0 * centres[i], 0.1 * (width * width) as f64 - 20.0 * centres[i]],
        };
        for link in [Link::Logit, Link::Probit] {
            let (log_likelihood, scores, diagonal) = ordinal(link, &weights, margins);
            let probability = |i: usize| {
                let [upper, lower] = margins(i);
                distribution(link, upper.min(lower))[0] - distribution(link, -upper.max(lower))[0]
            };
            assert_near(log_likelihood, total(len, |i| weights[i] * probability(i).ln()), 1e-12, 1e-15);
            for (i, weight) in weights[..len].iter().enumerate() {
                for (k, margin) in margins(i).into_iter().enumerate() {
                    let [_, density, density_slope] = distribution(link, margin);
                    assert_near(scores.column(k)[i], weight * density / probability(i), 1e-11, 0.0);
                    assert_near(diagonal.column(k)[i], -weight * density_slope / probability(i), 1e-11, 1e-15);
                }
            }
        }
    });
}

#[test]
fn ordinal_rows_far_in_a_tail_do_not_underflow() {
    let (log_likelihood, scores, _) = ordinal(Link::Logit, &[0.125; 8], |_| [-2000.0, 2001.0]);
    let inside = -(-1.0_f64).exp_m1();
    assert_near(log_likelihood, -2000.0 + inside.ln(), 1e-15, 0.0);
    assert_near(scores.column(0)[0], 0.125 / inside, 1e-12, 0.0);
}

#[test]
fn thresholds_out_of_order_have_no_likelihood() {
    for link in [Link::Logit, Link::Probit] {
        for margins in [[1.0, -1.0], [-3.0, 1.0], [-1.0, -1.0], [f64::NAN, 1.0]] {
            assert_eq!(ordinal(link, &[1.0; 8], |_| margins).0, f64::NEG_INFINITY);
        }
    }
}

#[test]
fn weights_between_levels_are_the_chain_rule() {
    for_each_length(|len| {
        let observed = row_levels(len);
        let factors = values(len, 77);
        let vector = spread(len, 1.0, 0.0);
        let mut diagonal = panel(len, LEVELS);
        for k in 0..LEVELS {
            diagonal.column_mut(k).copy_from_slice(&weights(len));
            levels::fill_at_level(&observed, k, 0.0, diagonal.column_mut(k));
        }
        let matrices = RowMatrices { diagonal: &diagonal, vector: &vector, factors: &factors };
        let [mut summed_diagonal, mut summed_vector, mut products, mut parts] = [(); 4].map(|()| panel(len, LEVELS));
        levels::sums_by_level(&observed, &diagonal, &mut summed_diagonal);
        levels::sums_by_level(&observed, &vector, &mut summed_vector);
        let summed = RowMatrices { diagonal: &summed_diagonal, vector: &summed_vector, factors: &factors };

        // How each margin moves with the predictor of level `a + 1`.
        let jacobian = |i: usize, k: usize, a: usize| f64::from(observed[i] as usize == a + 1) - f64::from(k == a + 1);
        let entry = |i: usize, k: usize, l: usize| {
            f64::from(k == l) * diagonal.column(k)[i] + factors[i] * vector.column(k)[i] * vector.column(l)[i]
        };
        for b in 0..LEVELS - 1 {
            let mut moves = Panel::new(len, LEVELS).unwrap();
            moves.column_mut(b + 1).fill(1.0);
            levels::margins_over_levels(&observed, &mut moves);
            levels::multiply_rows(matrices, &moves, &mut products);
            for a in 0..LEVELS - 1 {
                let found = levels::weights_between_levels(&observed, summed, a, b, parts.split());
                assert_eq!(found, [0, 1].map(|side| parts.column(side).iter().any(|&weight| weight > 0.0)));
                for i in 0..len {
                    let product = |k: usize| total(LEVELS, |l| entry(i, k, l) * jacobian(i, l, b));
                    assert_near(products.column(a)[i], product(a), 0.0, 1e-14);
                    let weight = parts.column(0)[i] - parts.column(1)[i];
                    assert_near(weight, total(LEVELS, |k| jacobian(i, k, a) * product(k)), 0.0, 1e-14);
                }
            }
        }
    });
}
