//! Each kernel against a naive twin, at lengths across every lane and block edge, on each instruction set here.

mod averages;
mod batches;
mod indexed;
mod levels;
mod links;
mod products;
mod reading;
mod rows;
mod series;
mod sets;

use std::cell::Cell;
use std::sync::Arc;

use fearless_simd::{Level, Simd};

use crate::kernel::bins::{self, Locator};
use crate::kernel::cells::{ByRow, Indicators, add_cell_rows};
use crate::kernel::dense::{self, Target, Weighted};
use crate::kernel::gram::{Precision, Tiled};
use crate::kernel::inspect::{self, mix};
use crate::kernel::link::{self, Counts, Curve, Information, Link};
use crate::kernel::sparse_gram::Sorter;
use crate::kernel::strided::{RowMajor, Scalar, Strided};
use crate::kernel::watch::{Digest, Watch};
use crate::kernel::{
    Columns, Panel, Prefetcher, combine, compact, gram, math, narrow, padded, quadratic, scatter, sparse,
};
use crate::table::SparseRows;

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
        for len in (1..=34).chain([63, 64, 65, 127, 128, 129, 255, 256, 257]) {
            check(len);
        }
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
    for j in 0..columns {
        panel.column_mut(j).copy_from_slice(&values(len, j));
    }
    panel
}

static SHIFTS: [f64; 400] = [0.25; 400];

/// Even columns are in the panel and odd ones lent.
fn columns(len: usize, width: usize) -> Columns<'static> {
    let mut columns = Columns::new(len, &SHIFTS[..width]).unwrap();
    columns.panel = panel(len, width);
    for j in (1..width).step_by(2) {
        columns.lend(j, values(len, 500 + j).leak());
    }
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

/// Blocks of three cells each, from column `first` on.
fn cell_columns(len: usize, blocks: usize, first: usize) -> Vec<Vec<u32>> {
    (0..blocks)
        .map(|k| (0..len).map(|i| (first + 3 * k) as u32 + (mix((i + 7 * k) as u64) % 3) as u32).collect())
        .collect()
}
