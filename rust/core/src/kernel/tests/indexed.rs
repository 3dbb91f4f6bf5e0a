//! Cells and sparse rows.

use super::*;

#[test]
fn the_rows_of_cells() {
    for_each_length(|len| {
        for (dense, count, valued) in
            [(1, 1, false), (8, 2, true), (11, 3, false), (0, 4, false), (2, 5, false), (3, 6, false), (9, 7, false)]
        {
            let (x, w, numbers, columns) =
                (columns(len, dense), weights(len), values(len, 5), cell_columns(len, count, dense));
            let blocks: Vec<Indicators> =
                columns.iter().map(|columns| Indicators { columns, values: valued.then_some(&numbers[..]) }).collect();
            let size = dense + 3 * count;
            let (mut rows, mut sums) = (ByRow::default(), vec![0.0; size * padded(size)]);
            let (strip, b, mut eta) = (padded(len / 2 + 1), values(dense, 6), vec![1.0; w.len()]);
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
            (0..len).for_each(|i| assert_near(eta[i], 1.0 + total(dense, |j| x.centred(j, i) * b[j]), 0.0, 1e-14));
            let entry = |j: usize, i: usize| match j.checked_sub(dense) {
                None => x.centred(j, i),
                Some(cell) => f64::from(columns[cell / 3][i] as usize == j) * if valued { numbers[i] } else { 1.0 },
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
fn gathers_and_scatters_by_column() {
    for_each_length(|len| {
        for count in 1..8 {
            let (columns, table, v) = (cell_columns(len, count, 0), values(3 * count, 1), values(len, 2));
            let (columns, mut gathered, mut sums) =
                (columns.iter().map(|own| &own[..]).collect::<Vec<_>>(), vec![0.0; len], vec![0.0; 3 * count]);
            scatter::gather_add(&table, columns.iter().copied(), &mut gathered);
            scatter::scatter_add(columns.iter().copied(), &v[..len], &mut sums);
            (0..len)
                .for_each(|i| assert_near(gathered[i], total(count, |k| table[columns[k][i] as usize]), 0.0, 1e-14));
            (0..3 * count).for_each(|j| {
                assert_near(sums[j], total(len, |i| v[i] * f64::from(columns[j / 3][i] as usize == j)), 0.0, 1e-13)
            });
        }
        let (levels, mut columns) = (cell_columns(len, 1, 0).remove(0), vec![10; len]);
        let [mut found, mut shifted] = [vec![9; len], vec![9; len]];
        assert_eq!(scatter::look_up(&[u32::MAX, 0, 1], &levels, &mut found), scatter::less_one(&levels, &mut shifted));
        (0..len).for_each(|i| assert_eq!([found[i], shifted[i]], [levels[i].wrapping_sub(1); 2]));
        assert_eq!(scatter::extremes(&levels), (*levels.iter().min().unwrap(), *levels.iter().max().unwrap()));
        scatter::advance(&mut columns, None, &levels, 1, 4, 18);
        scatter::advance(&mut found, Some(10), &levels, 1, 4, 18);
        assert_eq!(found, columns);
        (0..len).for_each(|i| assert_eq!(columns[i], [18, 10, 14][levels[i] as usize]));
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
