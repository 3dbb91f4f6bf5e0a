//! Products of dense columns.

use super::*;
#[cfg(target_arch = "x86_64")]
use crate::kernel::integer_gram;
use crate::kernel::small;

#[test]
fn products_with_a_vector() {
    for_each_length(|len| {
        for width in [0, 1, 2, 3, 6, 7, 16, 17, 49] {
            let x = columns(len, width);
            let b = values(width, 77);
            let v = values(len, 88);
            let mut eta = vec![9.0; padded(len)];
            let mut sums = vec![1.0; width];
            combine::combine(&x, &b[..width], &mut eta);
            dense::dots(&x, &v, &mut sums);
            for i in 0..len {
                assert_near(eta[i], total(width, |j| x.centred(j, i) * b[j]), 0.0, 1e-14);
            }
            for j in 0..width {
                assert_near(sums[j], 1.0 + total(len, |i| x.centred(j, i) * v[i]), 0.0, 1e-13);
            }
        }
    });
}

#[test]
fn vector_arithmetic() {
    for_each_length(|len| {
        let padded_a = values(len, 1);
        let b = &values(len, 2)[..len];
        let a = &padded_a[..len];
        let mut rest = vec![9.0; padded(len)];
        assert_near(dense::dot(a, b), total(len, |i| a[i] * b[i]), 0.0, 1e-13);
        assert_near(dense::sum(&padded_a), a.iter().sum(), 0.0, 1e-13);
        let mut sum = a.to_vec();
        dense::add_multiple(&mut sum, 3.0, b);
        dense::add_products(&mut sum, a, b);
        for i in 0..len {
            assert_eq!(sum[i], a[i] + 3.0 * b[i] + a[i] * b[i]);
        }
        dense::complement(&padded_a, &mut rest, len);
        for i in 0..padded(len) {
            assert_eq!(rest[i], if i < len { 1.0 - a[i] } else { 0.0 });
        }
        assert_eq!(inspect::range(a), (a.iter().copied().fold(9.0, f64::min), a.iter().copied().fold(-9.0, f64::max)));
    });
}

/// By each kernel that takes this width.
fn check_gram(len: usize, width: usize) {
    let x = columns(len, width);
    let w = weights(len);
    let v = values(len, 88);
    let stride = width + 3;
    let narrow = (width <= narrow::WIDEST).then_some((None, 1e-12));
    let tiled = [(Precision::Exact, 1e-12), (Precision::Rough, 3e-5)]
        .into_iter()
        .flat_map(|(precision, error)| [false, true].map(|staged| (Some((precision, staged)), error)));
    for (kind, error) in tiled.chain(narrow) {
        let mut sums = vec![1.0; width * stride];
        let mut products = vec![0.0; width];
        if let Some((precision, staged)) = kind {
            let mut panel = Tiled::new(len + 8, width).unwrap();
            let strip = padded(2 * len / 3 + 1);
            let b = values(width, 77);
            let mut eta = vec![0.0; v.len()];
            let mut whole = vec![9.0; v.len()];
            panel.values.fill(9.0);
            for (k, (vector, weights)) in v.chunks(strip).zip(w.chunks(strip)).enumerate() {
                if staged {
                    combine::stage(&x, k * strip, &b, &mut eta[k * strip..][..vector.len()], &mut panel, None);
                }
                let rows = Weighted { first: k * strip, staged, vector, weights };
                dense::dots_and_scale(&x, &rows, &mut products, &mut panel, precision);
                gram::add_gram(&panel, &x.prefetcher, Target { values: &mut sums, stride });
            }
            combine::combine(&x, &b[..width], &mut whole);
            assert!(!staged || eta == whole);
        } else {
            narrow::add_narrow_gram(&x, &w, &v, &mut products, Target { values: &mut sums, stride });
        }
        for j in 0..width {
            assert_near(products[j], total(len, |r| v[r] * x.centred(j, r)), 0.0, 1e-12);
        }
        for (at, &got) in sums.iter().enumerate() {
            let i = at / stride;
            let j = at % stride;
            let want = if j <= i { total(len, |r| w[r] * x.centred(i, r) * x.centred(j, r)) } else { 0.0 };
            assert_near(got, 1.0 + want, 0.0, error);
        }
    }
}

#[test]
fn cross_products_of_a_small_matrix() {
    for_each_length(|len| {
        for width in [1, 6, 7, 8, 9, 10, 24] {
            let mut x = columns(len, width);
            x.shifts.fill(0.0);
            let w = weights(len);
            let v = values(len, 88);
            let stride = width + 3;
            let mut sums = vec![1.0; width * stride];
            let mut products = vec![0.0; width];
            small::add_weighted_gram(&x, &w, &v, &mut products, Target { values: &mut sums, stride });
            for i in 0..width {
                assert_near(products[i], total(len, |r| v[r] * x.raw(i)[r]), 0.0, 1e-12);
                for j in 0..stride {
                    let want = if j <= i { total(len, |r| w[r] * x.raw(i)[r] * x.raw(j)[r]) } else { 0.0 };
                    assert_near(sums[i * stride + j], 1.0 + want, 0.0, 1e-12);
                }
            }
        }
    });
}

#[test]
fn separation_in_a_small_matrix() {
    for_each_length(|len| {
        let x = values(len, 5);
        let counted = |is_counted: &dyn Fn(f64) -> bool| -> Vec<f64> {
            (0..padded(len)).map(|i| f64::from(i < len && is_counted(x[i]))).collect()
        };
        let above = counted(&|x| x > 0.0);
        let below = counted(&|x| x < 0.0);
        let all = counted(&|_| true);
        assert!(small::is_separated(&x, &above, &below, 0.0));
        assert_eq!(small::is_separated(&x, &above, &below, 0.1), x[..len].iter().all(|x| x.abs() > 0.1));
        assert!(len == 0 || small::is_apart(&x, &above, &below) && small::is_apart(&x, &below, &above));
        assert!(len == 0 || !small::is_apart(&x, &all, &all));
    });
}

#[test]
fn quadratic_forms() {
    for_each_length(|len| {
        for (width, ones) in
            [0, 1, 3, 4, 6, 13].map(|width| (width, false)).into_iter().chain([1, 2, 5, 12].map(|width| (width, true)))
        {
            let mut x = columns(len, width);
            let entries = values(width * width, 7);
            let mut forms = vec![9.0; padded(len)];
            if ones {
                x.panel.column_mut(0).fill(1.0);
                x.shifts[0] = 0.0;
            }
            let entry = |at: usize| entries[at] + entries[at % width * width + at / width];
            let halved = |at: usize| entry(at) * if at / width == at % width { 0.5 } else { 1.0 };
            let matrix = (0..width * width).map(halved).collect::<Vec<_>>();
            let b = &entries[..width];
            let mut eta = vec![0.0; forms.len()];
            let mut alone = forms.clone();
            quadratic::quadratic_form(&x, ones, &matrix, b, &mut forms, &mut eta);
            combine::combine(&x, b, &mut alone);
            assert_eq!(eta, alone);
            for (i, &got) in forms[..len].iter().enumerate() {
                let want = total(width * width, |at| x.centred(at / width, i) * entry(at) * x.centred(at % width, i));
                assert_near(got, want, 0.0, 1e-13);
            }
        }
    });
}

#[test]
fn the_weighted_lower_triangle() {
    for_each_length(|len| {
        for width in 1..=13 {
            check_gram(len, width);
        }
    });
}

#[test]
fn the_triangle_across_bands_and_strips() {
    for_each_length(|len| {
        if len == 256 {
            check_gram(len, 130);
            check_gram(len, 387);
        }
    });
}

/// The columns differ in scale by 200 decades. One is zero, and one has a single entry that dwarfs the rest.
#[cfg(target_arch = "x86_64")]
fn check_integer_gram(len: usize, width: usize) {
    let mut x = columns(len, width);
    for (j, scale) in [(2, 1e100), (4, 1e-100), (6, 0.0)] {
        x.shifts[j] = 0.0;
        for value in x.panel.column_mut(j) {
            *value *= scale;
        }
    }
    x.panel.column_mut(8)[len / 2] = 1e9;
    let w = weights(len);
    let v = values(len, 88);
    let stride = width + 3;
    let mut sums = vec![0.0; width * stride];
    let mut products = vec![0.0; width];
    let mut packed = integer_gram::Packed::new(width).unwrap();
    for (k, (vector, weights)) in v.chunks(integer_gram::DEPTH).zip(w.chunks(integer_gram::DEPTH)).enumerate() {
        let rows = Weighted { first: k * integer_gram::DEPTH, staged: false, vector, weights };
        packed.add_gram(&x, &rows, &mut products, Target { values: &mut sums, stride });
    }
    let entry = |i: usize, j: usize| total(len, |r| w[r] * x.centred(i, r) * x.centred(j, r));
    let norms: Vec<f64> = (0..width).map(|j| entry(j, j).sqrt()).collect();
    for i in 0..width {
        let size = total(len, |r| x.centred(i, r).abs());
        assert_near(products[i], total(len, |r| v[r] * x.centred(i, r)), 0.0, 1e-14 * size);
        for j in 0..=i {
            // Each rounding is uniform within 1 / 64,000 of a norm, so this is about eight standard deviations.
            assert_near(sums[i * stride + j], entry(i, j), 0.0, 1.5e-4 * norms[i] * norms[j]);
        }
        assert!(sums[i * stride..][i + 1..stride].iter().all(|&above| above == 0.0));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_triangle_in_integers() {
    for_each_length(|len| {
        let widths: &[usize] = if len == 257 { &[96, 113, 387] } else { &[97] };
        for &width in widths.iter().filter(|&&width| integer_gram::serves(width)) {
            check_integer_gram(len, width);
        }
    });
}
