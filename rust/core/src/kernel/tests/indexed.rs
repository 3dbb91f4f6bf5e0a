//! Cells and sparse rows.

use super::*;
use crate::workers::{WORTH_A_POOL, Workers};

#[test]
fn the_rows_of_cells() {
    for_each_length(|len| {
        for (dense, count, valued) in
            [(1, 1, false), (8, 2, true), (11, 3, false), (0, 4, false), (2, 5, false), (3, 6, false), (9, 7, false)]
        {
            let x = columns(len, dense);
            let w = weights(len);
            let numbers = values(len, 5);
            let columns = cell_columns(len, count, dense);
            let blocks: Vec<Indicators> =
                columns.iter().map(|columns| Indicators::new(columns, valued.then_some(&numbers[..]))).collect();
            let size = dense + 3 * count;
            let mut rows = ByRow::default();
            let mut sums = vec![0.0; size * padded(size)];
            let strip = padded(len / 2 + 1);
            let b = values(dense, 6);
            let mut eta = vec![1.0; w.len()];
            for (first, weights) in (0..).step_by(strip).zip(w.chunks(strip)) {
                rows.arrange(&x, first, &b, &mut eta[first..][..weights.len()]).unwrap();
                let weights = &weights[..weights.len().min(len - first)];
                add_cell_rows(
                    &rows,
                    weights,
                    &blocks,
                    &x.prefetcher,
                    Target { values: &mut sums, stride: padded(size) },
                );
            }
            for i in 0..len {
                assert_near(eta[i], 1.0 + total(dense, |j| x.centred(j, i) * b[j]), 0.0, 1e-14);
            }
            let entry = |j: usize, i: usize| match j.checked_sub(dense) {
                None => x.centred(j, i),
                Some(cell) => f64::from(columns[cell / 3][i] as usize == j) * if valued { numbers[i] } else { 1.0 },
            };
            for (at, &got) in sums.iter().enumerate() {
                let a = at / padded(size);
                let b = at % padded(size);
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
fn gathers_and_scatters_by_column() {
    for_each_length(|len| {
        for count in 1..8 {
            let columns = cell_columns(len, count, 0);
            let table = values(3 * count, 1);
            let v = values(len, 2);
            let columns = columns.iter().map(|column| &column[..]).collect::<Vec<_>>();
            let mut gathered = vec![0.0; len];
            let mut sums = vec![0.0; 3 * count];
            scatter::gather_add(&table, columns.iter().copied(), &mut gathered);
            scatter::scatter_add(columns.iter().copied(), &v[..len], &mut sums);
            for i in 0..len {
                assert_near(gathered[i], total(count, |k| table[columns[k][i] as usize]), 0.0, 1e-14);
            }
            for j in 0..3 * count {
                assert_near(sums[j], total(len, |i| v[i] * f64::from(columns[j / 3][i] as usize == j)), 0.0, 1e-13);
            }
        }
        let levels = cell_columns(len, 1, 0).remove(0);
        let mut columns = vec![10; len];
        let [mut found, mut shifted] = [vec![9; len], vec![9; len]];
        assert_eq!(scatter::look_up(&[u32::MAX, 0, 1], &levels, &mut found), scatter::less_one(&levels, &mut shifted));
        for i in 0..len {
            assert_eq!([found[i], shifted[i]], [levels[i].wrapping_sub(1); 2]);
        }
        assert_eq!(scatter::extremes(&levels), (*levels.iter().min().unwrap(), *levels.iter().max().unwrap()));
        scatter::advance(&mut columns, None, &levels, 1, 4, 18);
        scatter::advance(&mut found, Some(10), &levels, 1, 4, 18);
        assert_eq!(found, columns);
        for i in 0..len {
            assert_eq!(columns[i], [18, 10, 14][levels[i] as usize]);
        }
    });
}

/// Rows whose `i`th has `length(i)` entries, spread over the `width`.
fn sparse_rows(len: usize, width: usize, length: impl Fn(usize) -> usize) -> SparseRows<'static> {
    let mut starts = vec![0];
    let mut columns = Vec::new();
    for i in 0..len {
        let band = width / length(i).max(1);
        columns.extend((0..length(i)).map(|k| (k * band + mix((i * width + k + 1) as u64) as usize % band) as u32));
        starts.push(columns.len() as i64);
    }
    let values = values(columns.len(), 1)[..columns.len()].to_vec();
    SparseRows { starts, columns: columns.into(), values: values.into() }
}

/// From none to more than two windows.
fn ragged_length(i: usize) -> usize {
    (mix(i as u64 + 1) % 9).pow(2) as usize + i % 3
}

#[test]
fn sparse_products() {
    const WIDTH: usize = 200;
    for_each_length(|len| {
        for rows in [sparse_rows(len, WIDTH, |_| 7), sparse_rows(len, WIDTH, ragged_length)] {
            let w = weights(len);
            let b = values(WIDTH, 2);
            let mut eta = vec![1.0; len];
            let mut sums = vec![0.0; WIDTH];
            let mut margins = vec![[0.0; 2]; WIDTH];
            sparse::product(&rows, &b, &mut eta);
            sparse::transposed_product(&rows, &w, &mut sums);
            sparse::add_margins(&rows, &w, &mut margins);

            let mut naive = vec![[0.0; 2]; WIDTH];
            for (i, (columns, values)) in rows.rows().enumerate() {
                assert_near(eta[i], 1.0 + total(columns.len(), |k| b[columns[k] as usize] * values[k]), 0.0, 1e-13);
                for (&j, x) in columns.iter().zip(values) {
                    naive[j as usize][0] += w[i] * x;
                    naive[j as usize][1] += w[i] * x * x;
                }
            }
            assert_eq!(margins, naive);
            assert!(sums.iter().eq(naive.iter().map(|[sum, _]| sum)));
        }
    });
}

#[test]
fn a_sparse_row_has_the_same_product_among_any_others() {
    for_each_length(|len| {
        let rows = sparse_rows(len, 200, ragged_length);
        let b = values(200, 2);
        let mut together = vec![0.0; len];
        sparse::product(&rows, &b, &mut together);
        for ((columns, values), want) in rows.rows().zip(together) {
            let row =
                SparseRows { starts: vec![0, columns.len() as i64], columns: columns.into(), values: values.into() };
            let mut alone = [0.0];
            sparse::product(&row, &b, &mut alone);
            assert_eq!(alone, [want]);
        }
    });
}

/// The wider matrix is sorted if it has enough rows. The narrower goes row by row, in strips if there are many threads.
#[test]
fn the_triangle_of_sparse_rows() {
    for (len, width) in [(1, 200), (900, 200), (40, 1500), (4000, 1500)] {
        let rows = sparse_rows(len, width, ragged_length);
        let w = weights(len);
        let stride = width + 5;
        let gram_with = |threads: usize| {
            let mut gram = vec![0.0; width * stride];
            let add = || {
                Sorter::default().add_gram(&rows, width, &w, Target { values: &mut gram, stride });
                Ok(())
            };
            Workers::uninterrupted(threads).run(WORTH_A_POOL, add).unwrap();
            gram
        };
        let mut gram = gram_with(1);
        assert!(gram == gram_with(10));
        for (weight, (columns, values)) in w.iter().zip(rows.rows()) {
            for a in 0..columns.len() {
                for b in 0..=a {
                    gram[columns[a] as usize * stride + columns[b] as usize] -= weight * values[a] * values[b];
                }
            }
        }
        assert!(gram.iter().all(|left| left.abs() < 1e-12));
    }
}

#[test]
fn kept_indices_are_those_whose_bits_are_set() {
    for_each_length(|len| {
        let indices: Vec<u32> = (0..len).map(|i| mix(i as u64 + 1) as u32).collect();
        let keep: Vec<u64> = (0..len.div_ceil(64)).map(|word| mix(word as u64 + 7)).collect();
        let mut kept = vec![9; 3];
        compact::kept_indices(&indices, &keep, &mut kept);
        let is_kept = |&i: &usize| keep[i / 64] >> (i % 64) & 1 == 1;
        assert_eq!(kept, (0..len).filter(is_kept).map(|i| indices[i]).collect::<Vec<_>>());
    });
}
