//! Each kernel against a naive twin, at lengths across every lane and block edge, on each instruction set here.

use std::cell::Cell;
use std::sync::Arc;

use fearless_simd::{Level, Simd};

use super::bins::{self, Locator};
use super::cells::{Cells, WeightedRows, add_cell_rows};
use super::dense::{self, Scaled, Target};
use super::gram::{Precision, Tiled};
use super::inspect::{self, Digest, mix};
use super::link::{self, Counts, Curve, Information, Link};
use super::sparse_gram::Sorter;
use super::strided::{RowMajor, Scalar, Strided};
use super::{Columns, Panel, Turn, combine, gram, math, narrow, padded, quadratic, scatter, sparse};
use crate::table::{Csr, SparseRows};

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

static SHIFTS: [f64; 400] = [0.25; 400];

/// Even columns are in the panel and odd ones lent, and every kernel has a turn to prefetch.
fn columns(len: usize, width: usize) -> Columns<'static> {
    let mut columns = Columns::new(len, &SHIFTS[..width]).unwrap();
    (columns.own, columns.turns) = (panel(len, width), [Turn::Combine, Turn::Dots, Turn::Gram, Turn::Digest]);
    (1..width).step_by(2).for_each(|j| columns.lend(j, values(len, 500 + j).leak()));
    columns
}

fn total(len: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..len).map(term).sum()
}

#[track_caller]
fn assert_near(got: f64, want: f64, relative: f64, absolute: f64) {
    let same = got == want || got.is_nan() && want.is_nan();
    assert!(same || (got - want).abs() <= relative * want.abs() + absolute, "{got:e} is not {want:e}");
}

#[test]
fn products_with_a_vector() {
    for_each_length(|len| {
        for width in [0, 1, 2, 3, 6, 7, 16, 17, 49] {
            let (x, b, v) = (columns(len, width), values(width, 77), values(len, 88));
            let (mut eta, mut sums) = (vec![9.0; padded(len)], vec![1.0; width]);
            combine::combine(&x, &b[..width], &mut eta);
            dense::dots(&x, &v, &mut sums, None);
            (0..len).for_each(|i| assert_near(eta[i], total(width, |j| x.centred(j, i) * b[j]), 0.0, 1e-14));
            (0..width).for_each(|j| assert_near(sums[j], 1.0 + total(len, |i| x.centred(j, i) * v[i]), 0.0, 1e-13));
        }
    });
}

#[test]
fn vector_arithmetic() {
    for_each_length(|len| {
        let (padded_a, b) = (values(len, 1), &values(len, 2)[..len]);
        let (a, mut rest) = (&padded_a[..len], vec![9.0; padded(len)]);
        assert_near(dense::dot(a, b), total(len, |i| a[i] * b[i]), 0.0, 1e-13);
        assert_near(dense::sum(&padded_a), a.iter().sum(), 0.0, 1e-13);
        let mut sum = a.to_vec();
        dense::add_multiple(&mut sum, 3.0, b);
        dense::add_products(&mut sum, a, b);
        (0..len).for_each(|i| assert_eq!(sum[i], a[i] + 3.0 * b[i] + a[i] * b[i]));
        dense::complement(&padded_a, &mut rest, len);
        (0..padded(len)).for_each(|i| assert_eq!(rest[i], if i < len { 1.0 - a[i] } else { 0.0 }));
        assert_eq!(inspect::range(a), (a.iter().copied().fold(9.0, f64::min), a.iter().copied().fold(-9.0, f64::max)));
    });
}

/// By each kernel that takes this width.
fn check_gram(len: usize, width: usize) {
    let (x, w, v, stride) = (columns(len, width), weights(len), values(len, 88), width + 3);
    let narrow = (width <= narrow::WIDEST).then_some((None, 1e-12));
    for (precision, error) in
        [(Some(Precision::Exact), 1e-12), (Some(Precision::Rough), 3e-5)].into_iter().chain(narrow)
    {
        let (mut sums, mut products) = (vec![1.0; width * stride], vec![0.0; width]);
        let target = Target { values: &mut sums, stride };
        if let Some(precision) = precision {
            let mut panel = Tiled::new(len + 8, width, precision).unwrap();
            panel.values.fill(9.0);
            dense::dots(&x, &v, &mut products, Some(Scaled { weights: &w, roots: &mut w.clone(), panel: &mut panel }));
            gram::add_gram(&panel, &x, target);
        } else {
            narrow::add_narrow_gram(&x, &w, &v, &mut products, target);
        }
        (0..width).for_each(|j| assert_near(products[j], total(len, |r| v[r] * x.centred(j, r)), 0.0, 1e-12));
        for (at, &got) in sums.iter().enumerate() {
            let (i, j) = (at / stride, at % stride);
            let want = if j <= i { total(len, |r| w[r] * x.centred(i, r) * x.centred(j, r)) } else { 0.0 };
            assert_near(got, 1.0 + want, 0.0, error);
        }
    }
}

#[test]
fn quadratic_forms() {
    for_each_length(|len| {
        for width in [0, 1, 3, 4, 6, 13] {
            let (x, entries, mut forms) = (columns(len, width), values(width * width, 7), vec![9.0; padded(len)]);
            let entry = |at: usize| entries[at] + entries[at % width * width + at / width];
            quadratic::quadratic_form(&x, &(0..width * width).map(entry).collect::<Vec<_>>(), &mut forms);
            for (i, &got) in forms[..len].iter().enumerate() {
                let want = total(width * width, |at| x.centred(at / width, i) * entry(at) * x.centred(at % width, i));
                assert_near(got, want, 0.0, 1e-13);
            }
        }
    });
}

#[test]
fn bins_among_few_edges_and_many() {
    for_each_length(|len| {
        for count in [0, 1, 9, 100] {
            let (mut x, mut edges, mut places) = (values(len, 1), values(count, 1)[..count].to_vec(), Vec::new());
            edges.sort_by(f64::total_cmp);
            x[len / 2] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0][len % 4];
            Locator::new(&edges).locate(&x, &mut places);
            let bin = |x: f64| if x.is_nan() { count + 1 } else { edges.iter().filter(|&&edge| edge <= x).count() };
            (0..len).for_each(|i| assert_eq!(places[i] as usize, bin(x[i])));

            let (success, failure, chance, value) = (weights(len), weights(len), values(len, 4), values(len, 5));
            let mut tallies = vec![[[0.0; 4]; bins::COPIES]; count + 2];
            let counts = Counts { success: &success, failure: &failure, single: false, ahead: &[] };
            bins::tally(&places, counts, &chance, &value, &mut tallies);
            for (k, part) in (0..count + 2).flat_map(|k| (0..4).map(move |part| (k, part))) {
                let term = |i: usize| {
                    success[i] * [1.0, 1.0, 2.0 * chance[i], 2.0 * value[i]][part] * f64::from(bin(x[i]) == k)
                };
                assert_near(tallies[k].iter().map(|copy| copy[part]).sum(), total(len, term), 0.0, 1e-12);
            }
        }
    });
}

#[test]
fn limits_about_a_predictor() {
    for_each_length(|len| {
        let (mut eta, variance) = (values(len, 1), values(len, 2));
        let (mut lower, mut upper) = (vec![9.0; padded(len)], variance.clone());
        eta[len / 2] = f64::INFINITY;
        link::widen(&eta, 2.0, &mut lower, &mut upper);
        for i in 0..len {
            let spread = if i == len / 2 { f64::NAN } else { 2.0 * variance[i].max(0.0).sqrt() };
            assert_near(lower[i], eta[i] - spread, 0.0, 0.0);
            assert_near(upper[i], eta[i] + spread, 0.0, 0.0);
        }
    });
}

#[test]
fn one_logarithm_keeps_the_digits_of_all_but_certain_rows() {
    for_each_length(|len| {
        let (eta, success) = (vec![40.0; padded(len)], weights(len).iter().map(|x| x.ceil()).collect::<Vec<_>>());
        let [failure, mut score, mut weight] = [(); 3].map(|()| vec![0.0; padded(len)]);
        let counts = Counts { success: &success, failure: &failure, single: true, ahead: &[] };
        let totals = link::derivatives(Link::Logit, Information::Observed, &eta, counts, &mut score, &mut weight);
        assert_near(totals.log_likelihood, -(len as f64) * (-40f64).exp(), 1e-13, 0.0);
    });
}

#[test]
fn the_weighted_lower_triangle() {
    for_each_length(|len| (1..=13).for_each(|columns| check_gram(len, columns)));
}

#[test]
fn the_triangle_across_bands_and_strips() {
    for_each_length(|len| [130, 387].into_iter().filter(|_| len == 256).for_each(|columns| check_gram(len, columns)));
}

/// Blocks of three cells each, from slot `first` on.
fn cell_slots(len: usize, blocks: usize, first: usize) -> Vec<Vec<u32>> {
    (0..blocks)
        .map(|k| (0..len).map(|i| (first + 3 * k) as u32 + (mix((i + 7 * k) as u64) % 3) as u32).collect())
        .collect()
}

#[test]
fn the_rows_of_cells() {
    for_each_length(|len| {
        for (dense, count, valued) in
            [(1, 1, false), (8, 2, true), (11, 3, false), (0, 4, false), (2, 5, false), (3, 6, false), (9, 7, false)]
        {
            let (x, w, numbers, slots) =
                (columns(len, dense), weights(len), values(len, 5), cell_slots(len, count, dense));
            let blocks: Vec<Cells> =
                slots.iter().map(|slots| Cells { slots, values: valued.then_some(&numbers[..]) }).collect();
            let (size, width) = (dense + 3 * count, padded(dense));
            let (mut rows, mut sums) = (vec![9.0; padded(len) * width], vec![0.0; size * padded(size)]);
            dense::weighted_rows(&x, &w, &mut rows);
            let rows = WeightedRows { values: &rows, width, weights: &w[..len] };
            add_cell_rows(rows, &blocks, Target { values: &mut sums, stride: padded(size) });
            let entry = |j: usize, i: usize| match j.checked_sub(dense) {
                None => x.centred(j, i),
                Some(cell) => f64::from(slots[cell / 3][i] as usize == j) * if valued { numbers[i] } else { 1.0 },
            };
            for (at, &got) in sums.iter().enumerate() {
                let (a, b) = (at / padded(size), at % padded(size));
                assert_near(
                    got,
                    if dense <= a && b < a { total(len, |i| w[i] * entry(a, i) * entry(b, i)) } else { 0.0 },
                    0.0,
                    1e-13,
                );
            }
        }
    });
}

#[test]
fn gathers_and_scatters_by_slot() {
    for_each_length(|len| {
        for count in 1..8 {
            let (slots, table, v) = (cell_slots(len, count, 0), values(3 * count, 1), values(len, 2));
            let (slots, mut gathered, mut sums) =
                (slots.iter().map(|own| &own[..]).collect::<Vec<_>>(), vec![0.0; len], vec![0.0; 3 * count]);
            scatter::gather_add(&table, slots.iter().copied(), &mut gathered);
            scatter::scatter_add(slots.iter().copied(), &v[..len], &mut sums);
            (0..len).for_each(|i| assert_near(gathered[i], total(count, |k| table[slots[k][i] as usize]), 0.0, 1e-14));
            (0..3 * count).for_each(|j| {
                assert_near(sums[j], total(len, |i| v[i] * f64::from(slots[j / 3][i] as usize == j)), 0.0, 1e-13)
            });
        }
        let (levels, mut slots) = (cell_slots(len, 1, 0).remove(0), vec![10; len]);
        let [mut found, mut shifted] = [vec![9; len], vec![9; len]];
        assert_eq!(scatter::look_up(&[u32::MAX, 0, 1], &levels, &mut found), scatter::less_one(&levels, &mut shifted));
        (0..len).for_each(|i| assert_eq!([found[i], shifted[i]], [levels[i].wrapping_sub(1); 2]));
        scatter::advance(&mut slots, None, &levels, 1, 4, 18);
        scatter::advance(&mut found, Some(10), &levels, 1, 4, 18);
        assert_eq!(found, slots);
        (0..len).for_each(|i| assert_eq!(slots[i], [18, 10, 14][levels[i] as usize]));
    });
}

#[test]
fn sparse_products_across_strips() {
    const WIDTH: usize = 600;
    for_each_length(|len| {
        let entries = |i: usize| (0..WIDTH).filter(move |j| mix((i * WIDTH + j + 1) as u64).is_multiple_of(150));
        let indices: Vec<u32> = (0..len).flat_map(entries).map(|j| j as u32).collect();
        let starts: Vec<u32> =
            (0..=len).scan(0, |end, i| Some(std::mem::replace(end, *end + entries(i).count() as u32))).collect();
        let numbers = Strided::packed(values(indices.len(), 1).into(), Scalar::F64);
        let [starts, columns] = [starts, indices].map(|indices| Strided::packed(indices.into(), Scalar::U32));
        let matrix = Csr { starts, columns, values: numbers, width: WIDTH };
        let (mut rows, w, b) = (SparseRows::default(), weights(len), values(WIDTH, 2));
        matrix.read(0..len, &mut rows).unwrap();
        let (mut gram, mut eta, mut sums) = (vec![0.0; WIDTH * WIDTH], vec![0.0; len], vec![0.0; WIDTH]);
        let mut margins = vec![[0.0; 2]; WIDTH];
        Sorter::default().add_gram(&rows, WIDTH, &w, Target { values: &mut gram, stride: WIDTH });
        sparse::product(&rows, &b, &mut eta);
        sparse::transposed_product(&rows, &w, &mut sums);
        sparse::add_margins(&rows, &w, &mut margins);
        for (j, [sum, squares]) in margins.into_iter().enumerate() {
            assert_near(sum, sums[j], 0.0, 1e-13);
            assert_near(squares, gram[j * WIDTH + j], 1e-13, 0.0);
        }
        for (i, (_, values)) in rows.rows().enumerate() {
            for (j, x) in entries(i).zip(values) {
                (eta[i], sums[j]) = (eta[i] - b[j] * x, sums[j] - w[i] * x);
                entries(i)
                    .zip(values)
                    .filter(|other| other.0 <= j)
                    .for_each(|(k, y)| gram[j * WIDTH + k] -= w[i] * x * y);
            }
        }
        assert!(gram.iter().chain(&eta).chain(&sums).all(|left| left.abs() < 1e-13));
    });
}

#[test]
fn compaction() {
    for_each_length(|len| {
        let (x, mut keep) = (values(len, 1), vec![0u64; len.div_ceil(64)]);
        (0..len).filter(|&i| x[i] > -0.3).for_each(|i| keep[i / 64] |= 1 << (i % 64));
        let want: Vec<f64> = x[..len].iter().copied().filter(|&x| x > -0.3).collect();
        for (source, mut got) in [(None, x.clone()), (Some(&x[..]), vec![9.0; x.len()])] {
            dense::compact(source, &mut got, &keep);
            assert_eq!(got[..want.len()], want);
        }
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
        let (x, mut keys, mut digests) = (columns(len, 4), vec![0; len], [Digest::EMPTY; 4]);
        inspect::keys(x.raw(0), x.raw(1), &mut keys);
        let (mut hashes, mut naive) = (keys.clone(), keys.clone());
        inspect::digest(&x, &keys, &mut hashes, &mut digests);
        let mut fold = |bits: &dyn Fn(usize) -> u64| {
            (0..len).for_each(|i| naive[i] = naive[i].rotate_left(7).wrapping_add(bits(i)));
            (0..len).map(|i| bits(i) ^ keys[i]).fold(0, u64::wrapping_add)
        };
        for (j, digest) in digests.into_iter().enumerate() {
            let (low, high) = inspect::range(&x.raw(j)[..len]);
            assert_eq!(digest.total(), (low, high, fold(&|i| x.raw(j)[i].to_bits())));
        }
        let (levels, table) = (cell_slots(len, 1, 0).remove(0), [mix(1), mix(2), mix(3)]);
        assert_eq!(inspect::digest_levels(&levels, &table, &keys, &mut hashes), fold(&|i| table[levels[i] as usize]));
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
        let counted: [Vec<f64>; 2] = [weights(len), values(len, 3).iter().map(|x| x.max(0.0)).collect()];
        let trial = |side: f64| values(len, 3).iter().map(|x| f64::from(x * side > 0.1)).collect();
        let (single, kinds) = ([1.0, -1.0].map(trial), [Information::Expected, Information::Observed]);
        let cases = predictors(len).into_iter().flat_map(|case| kinds.map(|kind| (case.clone(), kind)));
        for (((link, eta, error), kind), (single, [success, failure])) in
            cases.flat_map(|case| [(case.clone(), (false, &counted)), (case, (true, &single))])
        {
            let (mut score, mut weight) = (vec![0.0; eta.len()], vec![0.0; eta.len()]);
            let totals = link::derivatives(
                link,
                kind,
                &eta,
                Counts { success, failure, single, ahead: &[] },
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
                last.read(2, &mut reals);
                last.read_integers(2, &mut integers);
                (0..len).for_each(|i| {
                    assert_eq!((reals[i], integers[i] as usize), (integers[i] as f64, (i + 3) * width - 1))
                });
            }
            for columns in &matrices[..2] {
                let (mut run, mut out) = (RowMajor::new(&columns[0]), panel(len, width + 1));
                columns[1..].iter().for_each(|column| run.push(column));
                run.read(2..len + 2, &mut out, 1);
                (0..len * width)
                    .for_each(|at| assert_eq!(out.column(1 + at % width)[at / width], (at + 2 * width) as f64));
            }
        }
    });
}
