//! Products of dense columns.

use super::*;

#[test]
fn products_with_a_vector() {
    for_each_length(|len| {
        for width in [0, 1, 2, 3, 6, 7, 16, 17, 49] {
            let (x, b, v) = (columns(len, width), values(width, 77), values(len, 88));
            let (mut eta, mut sums) = (vec![9.0; padded(len)], vec![1.0; width]);
            combine::combine(&x, &b[..width], &mut eta);
            dense::dots(&x, &v, &mut sums);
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
    let tiled = [(Precision::Exact, 1e-12), (Precision::Rough, 3e-5)]
        .into_iter()
        .flat_map(|(precision, error)| [false, true].map(|staged| (Some((precision, staged)), error)));
    for (kind, error) in tiled.chain(narrow) {
        let (mut sums, mut products) = (vec![1.0; width * stride], vec![0.0; width]);
        if let Some((precision, staged)) = kind {
            let (mut panel, strip) = (Tiled::new(len + 8, width).unwrap(), padded(2 * len / 3 + 1));
            let (b, mut eta, mut whole) = (values(width, 77), vec![0.0; v.len()], vec![9.0; v.len()]);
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
        for (width, ones) in
            [0, 1, 3, 4, 6, 13].map(|width| (width, false)).into_iter().chain([1, 2, 5, 12].map(|width| (width, true)))
        {
            let (mut x, entries, mut forms) = (columns(len, width), values(width * width, 7), vec![9.0; padded(len)]);
            if ones {
                x.own.column_mut(0).fill(1.0);
                x.shifts[0] = 0.0;
            }
            let entry = |at: usize| entries[at] + entries[at % width * width + at / width];
            let halved = |at: usize| entry(at) * if at / width == at % width { 0.5 } else { 1.0 };
            let (matrix, b) = ((0..width * width).map(halved).collect::<Vec<_>>(), &entries[..width]);
            let (mut eta, mut alone) = (vec![0.0; forms.len()], forms.clone());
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
    for_each_length(|len| (1..=13).for_each(|columns| check_gram(len, columns)));
}

#[test]
fn the_triangle_across_bands_and_strips() {
    for_each_length(|len| [130, 387].into_iter().filter(|_| len == 256).for_each(|columns| check_gram(len, columns)));
}
