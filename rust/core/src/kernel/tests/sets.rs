//! The conditional likelihood, against the enumeration of every way to place a set's events.

use super::*;
use crate::family::conditional::{Evaluator, Layout, Tile};
use crate::workers::Workers;

/// The log-likelihood, the score and the whole information of a set whose first rows are its `events`.
fn enumerated(rows: &[Vec<f64>], events: usize, coefficients: &[f64]) -> Vec<f64> {
    let width = coefficients.len();
    let sum_over = |chosen: usize| -> Vec<f64> {
        let change = |i: usize| (chosen >> i & 1) as f64 - f64::from(i < events);
        (0..width).map(|j| total(rows.len(), |i| change(i) * rows[i][j])).collect()
    };
    let choices = (0..1_usize << rows.len()).filter(|chosen| chosen.count_ones() as usize == events);
    let sums: Vec<Vec<f64>> = choices.map(sum_over).collect();
    let odds: Vec<f64> = sums.iter().map(|sum| total(width, |j| sum[j] * coefficients[j]).exp()).collect();
    let all_odds: f64 = odds.iter().sum();
    let expected = |term: &dyn Fn(&[f64]) -> f64| total(sums.len(), |k| odds[k] * term(&sums[k])) / all_odds;
    let means: Vec<f64> = (0..width).map(|j| expected(&|sum| sum[j])).collect();

    let mut figures = vec![-all_odds.ln()];
    for i in 0..width {
        figures.push(-means[i]);
        figures.extend((0..=i).map(|j| expected(&|sum| (sum[i] - means[i]) * (sum[j] - means[j]))));
    }
    figures
}

/// The same figures from a tile.
fn evaluated(tile: &Tile, coefficients: &[f64]) -> Vec<f64> {
    let mut evaluator = Evaluator::default();
    let totals = evaluator.evaluate(tile, coefficients, &[], &Workers::uninterrupted(1)).unwrap();
    let mut figures = vec![totals.log_likelihood];
    for place in 0..tile.columns.len() {
        figures.push(evaluator.total_score(place));
        figures.extend(evaluator.information(place));
    }
    figures
}

#[test]
fn sets_side_by_side() {
    for_each_length(|sets| {
        let width = 1 + sets % 11;
        let controls = 1 + sets % 4;
        let layout = Layout::OneEvent;
        let coefficients = &values(width, 7)[..width];
        let weights = weights(sets);
        let mut stored = vec![0.0; padded(sets) * controls * width];
        let mut want = vec![0.0; 1 + width * (width + 3) / 2];
        for (set, &weight) in weights[..sets].iter().enumerate() {
            let mut rows = vec![vec![0.0; width]];
            for row in 0..controls {
                rows.push(values(width, 8 * set + row));
                for j in 0..width {
                    stored[layout.row_start(set, row, controls, width) + j * layout.lanes()] = rows[row + 1][j];
                }
            }
            dense::add_multiple(&mut want, weight, &enumerated(&rows, 1, coefficients));
        }
        let columns = &Vec::from_iter(0..width);
        let tile =
            Tile { layout, columns, has_offset: false, rows: controls, sets, values: &stored, weights: &weights };
        for (got, want) in evaluated(&tile, coefficients).into_iter().zip(want) {
            assert_near(got, want, 1e-12, 1e-12);
        }
    });
}

#[test]
fn one_set_with_several_events() {
    for_each_length(|seed| {
        let width = 1 + seed % 11;
        let size = 2 + seed % 9;
        let events = 1 + seed % (size - 1);
        let coefficients: Vec<f64> = values(width, 7)[..width].iter().map(|x| 5.0 * x).collect();
        let rows: Vec<Vec<f64>> = (0..size).map(|row| values(width, seed + row)[..width].to_vec()).collect();
        let with_frequency = |row: usize| [&rows[row][..], &[if row < events { 1.0 } else { -1.0 }]].concat();
        let tile = Tile {
            layout: Layout::Single,
            columns: &Vec::from_iter(0..width),
            has_offset: false,
            rows: size,
            sets: 1,
            values: &Vec::from_iter((0..size).flat_map(with_frequency)),
            weights: &[1.0],
        };
        for (got, want) in evaluated(&tile, &coefficients).into_iter().zip(enumerated(&rows, events, &coefficients)) {
            assert_near(got, want, 1e-11, 1e-12);
        }
    });
}
