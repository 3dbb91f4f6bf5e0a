//! Changes to a block's rows of the sparse matrix: taking some of its columns, and centring others.

use crate::table::SparseRows;

/// Keeps the entries in these ascending `columns`, and numbers them by their place in that list.
pub fn select(rows: &mut SparseRows, columns: &[u32]) {
    rewrite(rows, |indices, values, out| {
        for (j, &x) in indices.iter().zip(values) {
            if let Ok(place) = columns.binary_search(j) {
                out.push((place as u32, x));
            }
        }
    });
}

/// Subtracts from some ascending columns their centres. Each then has an entry in every row.
pub fn centre(rows: &mut SparseRows, centres: &[(u32, f64)]) {
    rewrite(rows, |indices, values, out| {
        let mut entries = indices.iter().copied().zip(values.iter().copied()).peekable();
        for &(column, centre) in centres {
            while let Some(entry) = entries.next_if(|entry| entry.0 < column) {
                out.push(entry);
            }
            let value = entries.next_if(|entry| entry.0 == column).map_or(0.0, |entry| entry.1);
            out.push((column, value - centre));
        }
        out.extend(entries);
    });
}

/// Replaces each row with the entries that `change` appends, given the row's columns and values.
fn rewrite(rows: &mut SparseRows, change: impl Fn(&[u32], &[f64], &mut Vec<(u32, f64)>)) {
    let mut starts = vec![0];
    let mut entries = Vec::new();
    for (indices, values) in rows.rows() {
        change(indices, values, &mut entries);
        starts.push(entries.len() as i64);
    }
    let (columns, values): (Vec<u32>, Vec<f64>) = entries.into_iter().unzip();
    *rows = SparseRows { starts, columns: columns.into(), values: values.into() };
}
