//! Hashes that tell whether two matrices have a column in common.
//!
//! Hashes that ignore the rows' order cannot: two 0/1 columns with the same counts look alike to them. Here each value
//! is multiplied by a number that its row's place decides, and the bits of the products are added up. A zero adds
//! nothing, so a column has one hash whether it is dense or sparse.

use crate::design::Block;
use crate::kernel::inspect::{mix, sum_product_bits};
use crate::kernel::sparse::for_each_with;

/// A number between 1 and 2 with a random mantissa.
fn multiplier(row: usize) -> f64 {
    f64::from_bits(1.0_f64.to_bits() | mix(row as u64 + 1) >> 12)
}

/// Adds a block's rows to the hash of each column.
pub fn add_placed_hashes(block: &Block, hashes: &mut Vec<u64>) {
    let design = &block.problem().design;
    hashes.resize(design.size(), 0);
    let multipliers: Vec<f64> = (0..block.len).map(|i| multiplier(block.row(i))).collect();
    for (column, hash) in hashes[..design.dense.len()].iter_mut().enumerate() {
        *hash = hash.wrapping_add(sum_product_bits(block.dense.raw(column), &multipliers));
    }
    if design.sparse > 0 {
        let hashes = &mut hashes[design.dense.len()..];
        for_each_with(&block.sparse, &multipliers, |j, x, multiplier| {
            hashes[j] = hashes[j].wrapping_add((x * multiplier + 0.0).to_bits());
        });
    }
}
