//! Compaction, inspections, digests and bins.

use super::*;

#[test]
fn compaction() {
    for_each_length(|len| {
        let mut x = columns(len, 7);
        let mut keep = vec![0u64; len.div_ceil(64)];
        let mut listed = vec![9];
        let before: Vec<Vec<f64>> = (0..7).map(|j| x.raw(j).to_vec()).collect();
        let rows: Vec<usize> = (0..len).filter(|&i| before[0][i] > -0.3).collect();
        for i in &rows {
            keep[i / 64] |= 1 << (i % 64);
        }
        let mut alone = before[0].clone();
        compact::compact(&mut alone, &keep);
        compact::compact_columns(&mut x, &[0, 1, 3, 4, 5, 6], &keep);
        compact::positions(&keep, &mut listed);
        assert!(listed.iter().map(|&row| row as usize).eq(rows.iter().copied()) && x.raw(2) == before[2]);
        for (j, got) in [0, 1, 3, 4, 5, 6].map(|j| (j, x.raw(j))).into_iter().chain([(0, &alone[..])]) {
            assert!(rows.iter().zip(got).all(|(&row, &got)| got == before[j][row]));
        }
    });
}

#[test]
fn inspections() {
    for_each_length(|len| {
        assert!(inspect::all_finite(&values(len, 1)));
        for (i, odd) in [(0, f64::NAN), (len / 2, f64::INFINITY), (len - 1, f64::NEG_INFINITY), (len - 1, f64::NAN)] {
            let mut x = vec![1.0; padded(len)];
            let mut nan = [0; 5];
            let mut infinite = [0; 5];
            let mut want = [0; 5];
            assert!(inspect::all_among(&x[..len], 0.0, 1.0) && inspect::all_positive(&x[..len]));
            x[i] = odd;
            want[i / 64] = 1 << (i % 64);
            assert!(!inspect::all_positive(&x[..len]) && !inspect::all_positive(&[1.0, 0.0]));
            assert_eq!(inspect::count_numbers(&x[..len]), len - usize::from(odd.is_nan()));
            inspect::flag(&x, &mut nan, &mut infinite);
            assert!(!inspect::all_finite(&x) && !inspect::all_among(&x[..len], 0.0, 1.0));
            assert_eq!(if odd.is_nan() { (nan, infinite) } else { (infinite, nan) }, (want, [0; 5]));
        }
    });
}

#[test]
fn digests() {
    for_each_length(|len| {
        let x = columns(len, 4);
        let mut keys = vec![0; len];
        let mut digests = [Digest::EMPTY; 4];
        inspect::keys(x.raw(0), x.raw(1), &mut keys);
        let mut hashes = keys.clone();
        let mut naive = keys.clone();
        let scales = [1.0, 0.5, 2.0, 0.25];
        let mut watch = Watch { keys: &keys, hashes: &mut hashes, digests: &mut digests };
        let mut product = vec![0.0; padded(len)];
        let mut plain = vec![0.0; padded(len)];
        if len % 2 == 0 {
            combine::combine_watched(&x, &scales, &mut product, &mut watch);
        } else {
            let mut panel = Tiled::new(24, 4).unwrap();
            for (k, strip) in product.chunks_mut(24).enumerate() {
                combine::stage(&x, 24 * k, &scales, strip, &mut panel, Some(&mut watch));
            }
        }
        combine::combine(&x, &scales, &mut plain);
        assert_eq!(product, plain);
        let mut fold = |bits: &dyn Fn(usize) -> u64| {
            for i in 0..len {
                naive[i] = naive[i].rotate_left(7).wrapping_add(bits(i));
            }
            (0..len).map(|i| bits(i) ^ keys[i]).fold(0, u64::wrapping_add)
        };
        for (j, digest) in digests.into_iter().enumerate() {
            let (low, high) = inspect::range(&x.raw(j)[..len]);
            assert_eq!(digest.total(), (low, high, fold(&|i| x.raw(j)[i].to_bits())));
        }
        let levels = cell_columns(len, 1, 0).remove(0);
        let table = [mix(1), mix(2), mix(3)];
        assert_eq!(inspect::digest_levels(&levels, &table, &keys, &mut hashes), fold(&|i| table[levels[i] as usize]));
        assert_eq!(inspect::sum_mixed(&hashes), naive.into_iter().map(mix).fold(0, u64::wrapping_add));
    });
}

#[test]
fn bins_among_few_edges_and_many() {
    for_each_length(|len| {
        for count in [0, 1, 9, 100] {
            let mut x = values(len, 1);
            let mut edges = values(count, 1)[..count].to_vec();
            let mut places = Vec::new();
            if count > 4 && len % 3 == 0 {
                edges[..4].copy_from_slice(&[f64::NEG_INFINITY, f64::INFINITY, x[0], x[0].next_up()]);
            }
            edges.sort_by(f64::total_cmp);
            x[len / 2] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0][len % 4];
            Locator::new(&edges).locate(&x, &Prefetcher::default(), &mut places);
            let bin = |x: f64| if x.is_nan() { count + 1 } else { edges.iter().filter(|&&edge| edge <= x).count() };
            for i in 0..len {
                assert_eq!(places[i] as usize, bin(x[i]));
            }

            let success = weights(len);
            let failure = weights(len);
            let probability = values(len, 4);
            let value = values(len, 5);
            let mut tallies = vec![[[0.0; 4]; bins::PARTIAL_TALLIES]; count + 2];
            let counts =
                Counts { success: &success, failure: &failure, single: false, prefetcher: &Prefetcher::default() };
            bins::tally(&places, counts, &probability, &value, &mut tallies);
            for (k, part) in (0..count + 2).flat_map(|k| (0..4).map(move |part| (k, part))) {
                let term = |i: usize| {
                    success[i] * [1.0, 1.0, 2.0 * probability[i], 2.0 * value[i]][part] * f64::from(bin(x[i]) == k)
                };
                assert_near(tallies[k].iter().map(|copy| copy[part]).sum(), total(len, term), 0.0, 1e-12);
            }
        }
    });
}
