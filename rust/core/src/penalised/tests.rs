//! The solvers against the KKT conditions, worked out in plain loops, and against each other.

use std::sync::Arc;

use super::direct::active_set::proximal_step;
use super::penalty::Strength;
use super::route::Route;
use super::{FoldRule, Options, Path, Solution, fit_by};
use crate::design::{Blueprint, CategoricalBlock, CoefficientIndex, Design, Factor, Outcome, Problem};
use crate::family::Link;
use crate::family::levels::{Family, Kind};
use crate::kernel::inspect::mix;
use crate::kernel::link::Curve;
use crate::kernel::strided::{Scalar, Strided};
use crate::linalg::{Square, dot};
use crate::pass::{Local, Runner};
use crate::table::{Expr, Frame, Input, Label};
use crate::workers::Workers;

const ROUTES: [Route; 3] = [Route::Direct, Route::Copied, Route::Streamed];
const LEVELS: usize = 6;

/// Seeded values between zero and one.
fn uniform(len: usize, seed: usize) -> Vec<f64> {
    (0..len).map(|i| (mix((seed * 100_003 + i + 1) as u64) >> 11) as f64 / (1u64 << 53) as f64).collect()
}

/// Correlated numbers on unlike scales, a factor, weights and an offset.
struct Data {
    numbers: Vec<Vec<f64>>,
    factor: Vec<f64>,
    outcome: Vec<f64>,
    weights: Vec<f64>,
    offset: Vec<f64>,
    outcomes: usize,
}

impl Data {
    fn new(rows: usize, width: usize, outcomes: usize) -> Self {
        let shared = uniform(rows, 0);
        let number = |j: usize| {
            let unit = 10f64.powi(j as i32 % 4 - 1);
            uniform(rows, 10 + j)
                .iter()
                .zip(&shared)
                .map(|(independent, shared)| unit * (independent + shared + 3.0))
                .collect()
        };
        let level = |(noise, shared): (&f64, &f64)| ((0.7 * noise + 0.3 * shared) * outcomes as f64).floor();
        Self {
            numbers: (0..width).map(number).collect(),
            factor: uniform(rows, 1).iter().map(|u| (u * u * LEVELS as f64).floor()).collect(),
            outcome: uniform(rows, 2).iter().zip(&shared).map(level).collect(),
            weights: uniform(rows, 3).iter().map(|u| 0.5 + u).collect(),
            offset: uniform(rows, 4).iter().map(|u| if outcomes == 2 { u - 0.5 } else { 0.0 }).collect(),
            outcomes,
        }
    }

    fn problem(&self, link: Link) -> Problem {
        let width = self.numbers.len();
        let factor = |column: usize, levels: usize| Factor {
            source: Expr::Column(column),
            levels: (0..levels).map(|level| Label::number(level as f64)).collect(),
        };
        let dense = std::iter::once(Expr::Number(1.0)).chain((4..4 + width).map(Expr::Column));
        let positions = (1 + width..1 + width + LEVELS).map(CoefficientIndex).collect();
        let mut blueprint = Blueprint {
            dense: (0..).map(CoefficientIndex).zip(dense).collect(),
            cells: vec![CategoricalBlock { factors: vec![(0, false)], value: None, positions }],
            factors: vec![factor(0, LEVELS)],
            ..Blueprint::default()
        };
        let mut outcome = Outcome { sampling: Some(Expr::Column(2)), ..Outcome::default() };
        let design = if self.outcomes == 2 {
            outcome.successes = Some(Expr::Column(1));
            blueprint.offset = Some(Expr::Column(3));
            blueprint.into()
        } else {
            outcome.levels = Some(factor(1, self.outcomes));
            Design::stacked(blueprint.into(), Family { kind: Kind::Multinomial, levels: self.outcomes }).unwrap()
        };
        Problem::new(Arc::new(design), Arc::new(outcome), link)
    }

    fn fit(&self, route: Route, link: Link, options: &Options) -> Path {
        let workers = Workers::uninterrupted(1);
        let input = |values: &Vec<f64>| Input::Strided(Strided::packed(values.clone().into(), Scalar::F64));
        let inputs = [&self.factor, &self.outcome, &self.weights, &self.offset].into_iter().chain(&self.numbers);
        let frame = Frame::new(self.factor.len(), inputs.map(input).collect(), None, Arc::default(), &workers).unwrap();
        let rows = Local::new(&frame, &workers);
        fit_by(route, &Runner::new(&rows, &workers), &self.problem(link), options).unwrap()
    }

    /// The design's columns, by position.
    fn columns(&self) -> Vec<Vec<f64>> {
        let dummy = |level: usize| self.factor.iter().map(|&row_level| f64::from(row_level == level as f64)).collect();
        let ones = vec![1.0; self.factor.len()];
        [ones].into_iter().chain(self.numbers.clone()).chain((0..LEVELS).map(dummy)).collect()
    }

    /// For each equation, the derivative of each row's log-likelihood, given the linear predictors.
    fn row_scores(&self, link: Link, eta: &[Vec<f64>]) -> Vec<Vec<f64>> {
        let rows = 0..self.factor.len();
        if self.outcomes == 2 {
            let p = link.evaluate(Curve::Probability, &eta[0]);
            let ln_q = link.evaluate(Curve::LogComplement, &eta[0]);
            let density = link.evaluate(Curve::Density, &eta[0]);
            let score = |i: usize| if self.outcome[i] == 1.0 { density[i] / p[i] } else { -density[i] / ln_q[i].exp() };
            return vec![rows.map(score).collect()];
        }
        let probability = |k: usize, i: usize| eta[k][i].exp() / eta.iter().map(|eta| eta[i].exp()).sum::<f64>();
        let in_equation =
            |k: usize| rows.clone().map(|i| f64::from(self.outcome[i] == k as f64) - probability(k, i)).collect();
        (0..self.outcomes).map(in_equation).collect()
    }

    /// The greatest violation of the KKT conditions, for standardised columns.
    fn violation(&self, link: Link, solution: &Solution, penalty: f64, l1_ratio: f64) -> f64 {
        let columns = self.columns();
        let total: f64 = self.weights.iter().sum();
        let mean = |values: Vec<f64>| dot(&values, &self.weights) / total;
        let all = dense(solution, columns.len() * if self.outcomes == 2 { 1 } else { self.outcomes });
        let predictor = |b: &[f64]| {
            let in_row = |i: usize| self.offset[i] + columns.iter().zip(b).map(|(x, b)| x[i] * b).sum::<f64>();
            (0..self.factor.len()).map(in_row).collect()
        };
        let eta: Vec<Vec<f64>> = all.chunks(columns.len()).map(predictor).collect();
        let mut worst = 0f64;
        for (coefficients, row_scores) in all.chunks(columns.len()).zip(self.row_scores(link, &eta)) {
            worst = worst.max(mean(row_scores.clone()).abs());
            for (column, b) in columns.iter().zip(coefficients).skip(1) {
                let centre = mean(column.clone());
                let scale = mean(column.iter().map(|x| (x - centre).powi(2)).collect()).sqrt();
                let score = mean(column.iter().zip(&row_scores).map(|(x, score)| (x - centre) * score).collect());
                let strength = Strength { l1: penalty * l1_ratio, l2: penalty * (1.0 - l1_ratio) };
                worst = worst.max(violation(strength, b * scale, score / scale));
            }
        }
        worst
    }
}

fn violation(Strength { l1, l2 }: Strength, b: f64, score: f64) -> f64 {
    if b == 0.0 { score.abs() - l1 } else { (score - l1 * b.signum() - l2 * b).abs() }
}

fn dense(solution: &Solution, len: usize) -> Vec<f64> {
    let mut coefficients = vec![0.0; len];
    for (&position, &value) in solution.positions.iter().zip(&solution.values) {
        coefficients[position as usize] = value;
    }
    coefficients
}

/// Each route must meet the KKT conditions along a path, and give the same zeros and cross-validation as the first.
fn check_routes(data: &Data, routes: &[Route], link: Link, l1_ratio: f64) {
    let options =
        Options { l1_ratio, count: 6, folds: Some(FoldRule::Drawn { count: 3, seed: 1 }), ..Options::default() };
    let paths: Vec<Path> = routes.iter().map(|&route| data.fit(route, link, &options)).collect();
    for (route, path) in routes.iter().zip(&paths) {
        for (k, (solution, &penalty)) in path.solutions.iter().zip(&path.penalties).enumerate() {
            let case = format!("{route:?}, {link:?}, l1_ratio {l1_ratio}, penalty {k}");
            let violation = data.violation(link, solution, penalty, l1_ratio);
            assert!(violation < 1e-7, "{case}: {violation:e}");
            assert_eq!(solution.nonzero, paths[0].solutions[k].nonzero, "{case}");
            let [route_deviance, first] = [path, &paths[0]].map(|path| path.validation.as_ref().unwrap().deviance[k]);
            assert!((route_deviance / first - 1.0).abs() < 1e-5, "{case}: {route_deviance} against {first}");
        }
    }
}

#[test]
fn every_route_meets_the_kkt_conditions() {
    let data = Data::new(203, 7, 2);
    for link in [Link::Logit, Link::Probit, Link::Cloglog] {
        for l1_ratio in [0.0, 0.4, 1.0] {
            check_routes(&data, &ROUTES, link, l1_ratio);
        }
    }
}

#[test]
fn more_columns_than_rows() {
    for l1_ratio in [0.0, 0.4, 1.0] {
        check_routes(&Data::new(60, 90, 2), &ROUTES, Link::Logit, l1_ratio);
    }
}

#[test]
fn multinomial_paths_meet_the_kkt_conditions() {
    for outcomes in [3, 4] {
        for l1_ratio in [0.0, 0.4, 1.0] {
            check_routes(&Data::new(300, 4, outcomes), &[Route::Direct, Route::Streamed], Link::Logit, l1_ratio);
        }
    }
}

#[test]
fn a_weak_lasso_on_many_rows_finds_the_cheapest_shift_of_a_factor() {
    let rows = 100_000;
    let mut data = Data::new(rows, 1, 2);
    data.outcome =
        uniform(rows, 5).iter().zip(&data.factor).map(|(u, level)| f64::from(*u < 0.2 + 0.1 * level)).collect();
    let options = Options { l1_ratio: 1.0, penalties: Some(vec![1e-6]), standardize: false, ..Options::default() };
    let [exact, others @ ..] = ROUTES.map(|route| data.fit(route, Link::Logit, &options).solutions[0].objective);
    for objective in others {
        assert!((objective / exact - 1.0).abs() < 1e-8, "{objective} against {exact}");
    }
}

#[test]
fn the_lasso_uses_the_first_copy_of_a_column() {
    let mut data = Data::new(150, 3, 2);
    data.numbers.push(data.numbers[0].iter().map(|x| 7.0 - 3.0 * x).collect());
    let options = Options { l1_ratio: 1.0, penalties: Some(vec![0.002]), ..Options::default() };
    for route in ROUTES {
        let positions = &data.fit(route, Link::Logit, &options).solutions[0].positions;
        assert!(positions.contains(&1) && !positions.contains(&4), "{route:?}: {positions:?}");
    }
}

#[test]
fn the_active_set_step_is_exact_and_sparse_on_singular_matrices() {
    for (seed, (rows, size)) in [(40, 12), (8, 20), (3, 30), (150, 120)].into_iter().enumerate() {
        let x: Vec<f64> = uniform(rows * size, seed).iter().map(|u| u - 0.3).collect();
        let hessian = Square::from_outer_products(size, &x, size).unwrap();
        let score = hessian.times(&uniform(size, 50 + seed));
        let start: Vec<f64> = uniform(size, 90 + seed).iter().map(|u| u - 0.5).collect();
        let strengths: Vec<_> = (0..size).map(|j| Strength { l1: if j == 0 { 0.0 } else { 0.05 }, l2: 0.0 }).collect();
        let step = proximal_step(&hessian, &score, &start, &strengths);
        let fall = hessian.times(&crate::linalg::plus(&step.destination, -1.0, &start));
        for j in 0..size {
            assert!(violation(strengths[j], step.destination[j], score[j] - fall[j]) < 1e-9, "{rows} x {size}");
        }
        assert!(step.gain > 0.0);
        assert!(step.destination.iter().filter(|&&b| b != 0.0).count() <= rows);
    }
}
