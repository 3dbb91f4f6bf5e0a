//! Each kernel against a naive twin, at lengths across every lane and block edge, on each instruction set here.

use std::cell::Cell;
use std::sync::Arc;

use fearless_simd::{Level, Simd};

use super::dense::{self, Target};
use super::inspect::{self, Digest, mix};
use super::link::{self, Counts, Curve, Information, Link};
use super::strided::{RowMajor, Scalar, Strided};
use super::{Panel, gram, math, padded};

thread_local! {
    pub static FORCED: Cell<Option<Level>> = const { Cell::new(None) };
}

fn levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let lesser = [best.as_sse2().map(Simd::level), best.as_sse4_2().map(Simd::level), best.as_avx2().map(Simd::level)];
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    let lesser = [best.as_neon().map(Simd::level)];
    lesser.into_iter().flatten().chain([best]).collect()
}

fn for_each_length(check: impl Fn(usize)) {
    for level in levels() {
        FORCED.set(Some(level));
        (1..=34).chain([63, 64, 65, 127, 128, 129, 255, 256, 257]).for_each(&check);
    }
    FORCED.set(None);
}

/// Seeded values between minus one and one, padded with zeros.
fn values(len: usize, seed: usize) -> Vec<f64> {
    let draw = |i: usize| (mix((seed * 1000 + i + 1) as u64) >> 11) as f64 / (1u64 << 52) as f64 - 1.0;
    (0..padded(len)).map(|i| if i < len { draw(i) } else { 0.0 }).collect()
}

fn weights(len: usize) -> Vec<f64> {
    values(len, 999).iter().map(|x| x.abs()).collect()
}

fn panel(len: usize, columns: usize) -> Panel {
    let mut panel = Panel::new(len, columns).unwrap();
    (0..columns).for_each(|j| panel.column_mut(j).copy_from_slice(&values(len, j)));
    panel
}

fn naive_dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[track_caller]
fn assert_near(got: f64, want: f64, relative: f64, absolute: f64) {
    let same = got == want || got.is_nan() && want.is_nan();
    assert!(same || (got - want).abs() <= relative * want.abs() + absolute, "{got:e} is not {want:e}");
}

#[test]
fn products_with_a_vector() {
    for_each_length(|len| {
        for columns in [1, 2, 7, 15, 17] {
            let (x, b, v) = (panel(len, columns), values(columns, 77), values(len, 88));
            let (mut eta, mut sums) = (vec![9.0; padded(len)], vec![1.0; columns]);
            dense::combine(&x, &b[..columns], &mut eta);
            dense::dots(&x, &v, &mut sums);
            (0..len).for_each(|i| assert_near(eta[i], (0..columns).map(|j| x.column(j)[i] * b[j]).sum(), 0.0, 1e-14));
            (0..columns).for_each(|j| assert_near(sums[j], 1.0 + naive_dot(x.column(j), &v), 0.0, 1e-13));
        }
        let (a, b) = (&values(len, 1)[..len], &values(len, 2)[..len]);
        assert_near(dense::dot(a, b), naive_dot(a, b), 0.0, 1e-13);
        let mut sum = a.to_vec();
        dense::add_multiple(&mut sum, 3.0, b);
        (0..len).for_each(|i| assert_eq!(sum[i], a[i] + 3.0 * b[i]));
    });
}

fn check_gram(len: usize, columns: usize) {
    let (x, w, stride) = (panel(len, columns), weights(len), columns + 3);
    let (mut scaled, mut sums) = (panel(len, columns), vec![1.0; columns * stride]);
    dense::scale_by_root(&mut scaled, &w);
    gram::add_gram(&scaled, Target { values: &mut sums, stride });
    for (at, &got) in sums.iter().enumerate() {
        let (i, j) = (at / stride, at % stride);
        let want: f64 = if j <= i { (0..len).map(|r| w[r] * x.column(i)[r] * x.column(j)[r]).sum() } else { 0.0 };
        assert_near(got, 1.0 + want, 0.0, 1e-12);
    }
}

#[test]
fn the_weighted_lower_triangle() {
    for_each_length(|len| (1..=13).for_each(|columns| check_gram(len, columns)));
}

#[test]
fn the_triangle_across_bands_and_strips() {
    for_each_length(|len| [130, 387].into_iter().filter(|_| len == 256).for_each(|columns| check_gram(len, columns)));
}

#[test]
fn rows_scattered_by_slot() {
    for_each_length(|len| {
        for columns in [1, 8, 11] {
            let (x, w, factors, width) = (panel(len, columns), weights(len), values(len, 5), padded(columns));
            let slots: Vec<u32> = (0..len as u32).map(|i| i * i % 3).collect();
            let (mut rows, mut sums) = (vec![9.0; padded(len) * width], vec![0.0; 3 * (width + 1)]);
            dense::weighted_rows(&x, &w, &mut rows);
            dense::scatter_rows(&rows, width, &slots, Some(&factors), Target { values: &mut sums, stride: width + 1 });
            for (at, &got) in sums.iter().enumerate() {
                let (slot, j) = (at / (width + 1), at % (width + 1));
                let own = (0..len).filter(|&i| slots[i] as usize == slot && j < columns);
                assert_near(got, own.map(|i| w[i] * factors[i] * x.column(j)[i]).sum(), 0.0, 1e-13);
            }
        }
    });
}

#[test]
fn compaction_and_centring() {
    for_each_length(|len| {
        let (x, mut keep) = (values(len, 1), vec![0u64; len.div_ceil(64)]);
        (0..len).filter(|&i| x[i] > -0.3).for_each(|i| keep[i / 64] |= 1 << (i % 64));
        let (want, mut got): (Vec<f64>, _) = (x[..len].iter().copied().filter(|&x| x > -0.3).collect(), x.clone());
        dense::compact(&mut got, &keep);
        assert_eq!(got[..want.len()], want);
        let mut centred = panel(len, 2);
        dense::subtract(&mut centred, &[0.5, 2.0], len);
        (0..padded(len)).for_each(|i| assert_eq!(centred.column(1)[i], if i < len { x[i] - 2.0 } else { 0.0 }));
    });
}

#[test]
fn inspections() {
    for_each_length(|len| {
        assert!(inspect::all_finite(&values(len, 1)));
        for (i, odd) in [(0, f64::NAN), (len / 2, f64::INFINITY), (len - 1, f64::NEG_INFINITY), (len - 1, f64::NAN)] {
            let (mut x, mut nan, mut infinite, mut want) = (vec![1.0; padded(len)], [0; 5], [0; 5], [0; 5]);
            assert!(inspect::all_among(&x[..len], 0.0, 1.0));
            (x[i], want[i / 64]) = (odd, 1 << (i % 64));
            inspect::flag(&x, &mut nan, &mut infinite);
            assert!(!inspect::all_finite(&x) && !inspect::all_among(&x[..len], 0.0, 1.0));
            assert_eq!(if odd.is_nan() { (nan, infinite) } else { (infinite, nan) }, (want, [0; 5]));
        }
    });
}

#[test]
fn digests() {
    for_each_length(|len| {
        let (x, mut keys, mut digests) = (panel(len, 3), vec![0; len], [Digest::EMPTY; 3]);
        inspect::keys(x.column(0), x.column(1), &mut keys);
        let (mut hashes, mut naive, mut want) = (keys.clone(), keys.clone(), [Digest::EMPTY; 3]);
        inspect::digest(&x, &keys, &mut hashes, &mut digests);
        for (j, i) in (0..3).flat_map(|j| (0..len).map(move |i| (j, i))) {
            let value = x.column(j)[i];
            want[j].add(Digest { low: value, high: value, hash: value.to_bits() ^ keys[i] });
            naive[i] = naive[i].rotate_left(7).wrapping_add(value.to_bits());
        }
        assert_eq!((digests, &hashes), (want, &naive));
        assert_eq!(inspect::sum_mixed(&hashes), naive.into_iter().map(mix).fold(0, u64::wrapping_add));
    });
}

#[test]
fn logarithms() {
    for_each_length(|len| {
        let mut x: Vec<f64> = values(len, 1).iter().map(|x| (700.0 * x.powi(9)).exp()).collect();
        x[len / 2] = [0.0, -1.0, 1e-310, f64::INFINITY, f64::NAN, 1.0, f64::MAX][len % 7];
        let mut got = x.clone();
        math::ln_in_place(&mut got);
        got.into_iter().zip(x).for_each(|(got, x)| assert_near(got, x.ln(), 5e-16, 0.0));
    });
}

/// The probability, its logarithm and the density.
fn naive_link(link: Link, eta: f64) -> (f64, f64, f64) {
    let cdf = |x: f64| match link {
        Link::Logit => 1.0 / (1.0 + (-x).exp()),
        Link::Probit => libm::erfc(-x / 2f64.sqrt()) / 2.0,
    };
    let density = if link == Link::Logit {
        cdf(eta) * cdf(-eta)
    } else {
        (-eta * eta / 2.0).exp() / std::f64::consts::TAU.sqrt()
    };
    (cdf(eta), if eta > 0.0 { (-cdf(-eta)).ln_1p() } else { cdf(eta).ln() }, density)
}

/// Each link with linear predictors out to its far tails, and the relative error to which the twin knows them there.
fn predictors(len: usize) -> [(Link, Vec<f64>, f64); 2] {
    let spread = |reach: f64| values(len, 1).iter().map(|x| reach * x.powi(5)).collect();
    [(Link::Logit, spread(700.0), 2e-15), (Link::Probit, spread(35.0), 1e-12)]
}

#[test]
fn curves_keep_their_relative_accuracy_in_the_tails() {
    for_each_length(|len| {
        for (link, eta, error) in predictors(len) {
            for curve in
                [Curve::Probability, Curve::LogProbability, Curve::Density, Curve::Odds, Curve::Bend, Curve::Logit]
            {
                let mut got = vec![0.0; eta.len()];
                link::curve(link, curve, &eta, &mut got);
                for (got, &eta) in got.into_iter().zip(&eta) {
                    let ((p, ln_p, density), (q, ln_q, _)) = (naive_link(link, eta), naive_link(link, -eta));
                    let (want, slack) = match curve {
                        Curve::Probability => (p, 0.0),
                        Curve::LogProbability => (ln_p, 0.0),
                        Curve::Density => (density, 0.0),
                        Curve::Odds => (p / q, 0.0),
                        Curve::Bend => (density * if link == Link::Logit { q - p } else { -eta }, 1e-15 * density),
                        Curve::Logit => (ln_p - ln_q, -error * (ln_p + ln_q)),
                    };
                    assert_near(got, want, error, slack);
                }
            }
        }
    });
}

#[test]
fn infinite_predictors_give_limits() {
    for_each_length(|_| {
        for link in [Link::Logit, Link::Probit] {
            let (eta, mut got) = ([f64::NEG_INFINITY, f64::INFINITY, f64::NAN, -1e300, 1e300, 0.0, 0.0, 0.0], [0.0; 8]);
            link::curve(link, Curve::Probability, &eta, &mut got);
            got.into_iter()
                .zip([0.0, 1.0, f64::NAN, 0.0, 1.0, 0.5])
                .for_each(|(got, want)| assert_near(got, want, 1e-15, 0.0));
        }
    });
}

#[test]
fn derivatives_of_the_likelihood() {
    for_each_length(|len| {
        let (success, failure): (_, Vec<f64>) = (weights(len), values(len, 3).iter().map(|x| x.max(0.0)).collect());
        for ((link, eta, error), kind) in predictors(len)
            .into_iter()
            .flat_map(|case| [(case.clone(), Information::Expected), (case, Information::Observed)])
        {
            let (mut score, mut weight) = (vec![0.0; eta.len()], vec![0.0; eta.len()]);
            let totals = link::derivatives(
                link,
                kind,
                &eta,
                Counts { success: &success, failure: &failure },
                &mut score,
                &mut weight,
            );
            let mut log_likelihood = 0.0;
            for i in 0..len {
                let ((p, ln_p, density), (q, ln_q, _)) = (naive_link(link, eta[i]), naive_link(link, -eta[i]));
                let (up, down) = (density / p, density / q);
                log_likelihood += success[i] * ln_p + failure[i] * ln_q;
                assert_near(
                    score[i],
                    success[i] * up - failure[i] * down,
                    0.0,
                    2.0 * error * (success[i] * up + failure[i] * down),
                );
                if link == Link::Probit && kind == Information::Observed {
                    assert_near(
                        weight[i],
                        success[i] * up * (up + eta[i]) + failure[i] * down * (down - eta[i]),
                        1e-9,
                        0.0,
                    );
                } else {
                    assert_near(weight[i], (success[i] + failure[i]) * up * down, 2.0 * error, 0.0);
                }
            }
            assert_near(totals.log_likelihood, log_likelihood, 1e-13, 0.0);
            assert_near(totals.weight, weight.iter().sum(), 1e-13, 0.0);
        }
    });
}

/// The columns of a row-major matrix.
fn strided_columns<T: Send + Sync + 'static>(cells: Vec<T>, width: usize, scalar: Scalar) -> Vec<Strided> {
    let (start, rows, owner) = (cells.as_ptr(), cells.len() / width, Arc::new(cells));
    let stride = (width * size_of::<T>()) as isize;
    // SAFETY: the owner holds `rows` rows of `width` values.
    (0..width).map(|j| unsafe { Strided::new(start.add(j).cast(), rows, stride, scalar, owner.clone()) }).collect()
}

#[test]
fn reading_any_type_and_stride() {
    for_each_length(|len| {
        for width in [1, 3, 8, 13] {
            let cells = || 0..((len + 2) * width) as u16;
            let matrices = [
                strided_columns(cells().map(f64::from).collect(), width, Scalar::F64),
                strided_columns(cells().map(f32::from).collect(), width, Scalar::F32),
                strided_columns(cells().map(i64::from).collect(), width, Scalar::I64),
                strided_columns(cells().collect(), width, Scalar::U16),
            ];
            for columns in &matrices {
                let (mut reals, mut integers, last) = (vec![0.0; len], vec![0; len], &columns[width - 1]);
                last.read(2, 0.5, &mut reals);
                last.read_integers(2, &mut integers);
                (0..len).for_each(|i| {
                    assert_eq!((reals[i] + 0.5, integers[i] as usize), (integers[i] as f64, (i + 3) * width - 1))
                });
            }
            for columns in &matrices[..2] {
                let (mut run, mut out, shifts) = (RowMajor::new(&columns[0]), panel(len, width + 1), values(width, 4));
                columns[1..].iter().for_each(|column| run.push(column));
                run.read(2..len + 2, &shifts, &mut out, 1);
                (0..len * width).for_each(|at| {
                    assert_eq!(out.column(1 + at % width)[at / width], (at + 2 * width) as f64 - shifts[at % width])
                });
            }
        }
    });
}
