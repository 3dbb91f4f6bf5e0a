//! Clustered covariances from the clusters' scores, for any model that can sum those.
//!
//! Several ways of clustering are combined by inclusion and exclusion (Cameron, Gelbach and Miller, 2011):
//! `M = M_a + M_b - M_a:b`, where each term is the sum of the outer products of its clusters' scores.

use crate::kernel::prefetch_bytes;
use crate::linalg::{Sparse, Square, graded};
use crate::pass::cluster_sums::{ClusterSum, ClusterSums, KeyRange, Table};
use crate::table::Expr;
use crate::workers::{self, Workers};
use crate::{Error, Result};

/// A product of two entries costs about as much as so many in a matrix multiplication.
const ENTRY_COST: usize = 12;
/// The numbers that tables' own products may hold at once: 8 MB.
const MAX_PRODUCT_VALUES: usize = 1 << 20;
/// The rough cost of using clusters' sums, which only decides whether that is worth the pool.
const CYCLES_PER_BYTE: f64 = 8.0;

/// One way of clustering: its clusters are the combinations of these variables.
pub type Way = Vec<Expr>;

/// Sums vectors within those combinations of some variables whose keys are in a range.
pub trait SumWithin: Fn(&[Expr], KeyRange) -> Result<ClusterSums> {}
impl<F: Fn(&[Expr], KeyRange) -> Result<ClusterSums>> SumWithin for F {}

/// What one way's scores look like.
pub struct Support {
    pub clusters: usize,
    /// For each column, the number of clusters in which its score is not zero.
    pub by_column: Vec<usize>,
}

/// The middle of the sandwich.
pub struct Filling {
    pub matrix: Square,
    pub ways: Vec<Support>,
}

impl Filling {
    /// For scores of `size` columns, which are divided by `unit` before they are squared.
    pub fn new(ways: &[Way], size: usize, unit: f64, workers: &Workers, scores: impl SumWithin) -> Result<Self> {
        let mut filling = Self { matrix: Square::zeros(size)?, ways: Vec::new() };
        for subset in 1..1_usize << ways.len() {
            let members = ways.iter().enumerate().filter(|(k, _)| subset >> k & 1 == 1);
            let variables: Vec<Expr> = members.flat_map(|(_, way)| way.iter().cloned()).collect();
            let sign = if subset.count_ones() % 2 == 1 { 1.0 } else { -1.0 };
            let mut support = Support { clusters: 0, by_column: vec![0; size] };
            for_each_range(&variables, workers, &scores, |mut tables| {
                if unit != 1.0 {
                    workers::map(&mut tables, |table| table.scale(unit.recip()));
                }
                support.add(&tables);
                add_outer_products(&mut filling.matrix, sign, tables)
            })?;
            if subset.is_power_of_two() {
                if support.clusters < 2 {
                    return Err(Error::OneCluster);
                }
                filling.ways.push(support);
            }
        }
        Ok(filling)
    }
}

impl Support {
    /// Whether a column's scores lie within one cluster. They add up to zero, so there they may be exactly zero too.
    pub fn is_confined(&self, column: usize) -> bool {
        self.by_column[column] <= 1
    }

    fn add(&mut self, tables: &[Table]) {
        for sum in tables.iter().flat_map(Table::clusters) {
            self.clusters += 1;
            for (column, _) in sum.nonzero() {
                self.by_column[column] += 1;
            }
        }
    }
}

/// `G / (G - 1) * (n - 1) / (n - k)`, with the fewest clusters of any way, as in Stata and fixest.
pub fn small_sample_factor(ways: &[Support], observations: f64, parameters: f64) -> f64 {
    let clusters = ways.iter().map(|way| way.clusters as f64).fold(f64::INFINITY, f64::min);
    clusters / (clusters - 1.0) * (observations - 1.0) / (observations - parameters)
}

/// Shows `visit` every cluster's sums once, in as many parts as the memory budget needs.
pub fn for_each_range(
    variables: &[Expr],
    workers: &Workers,
    sum_within: &impl SumWithin,
    mut visit: impl FnMut(Vec<Table>) -> Result<()> + Send,
) -> Result<()> {
    let mut next = Some(KeyRange::default());
    while let Some(range) = next {
        let sums = sum_within(variables, range)?;
        next = sums.range.next();
        workers.run(CYCLES_PER_BYTE * sums.bytes() as f64, || visit(sums.into_tables()?))?;
    }
    Ok(())
}

/// `matrix += sign * sum(s s')` over the clusters' sums `s`.
fn add_outer_products(matrix: &mut Square, sign: f64, mut tables: Vec<Table>) -> Result<()> {
    let size = matrix.size;
    let clusters: usize = tables.iter().map(Table::count).sum();
    let entry_products: usize = tables.iter().flat_map(Table::clusters).map(|sum| sum.entries.len().pow(2)).sum();
    if ENTRY_COST * entry_products > clusters * size * size {
        for table in &mut tables {
            *table = Table::total(size, table.clusters())?;
        }
    } else if entry_products > 0 {
        add_entry_products(matrix, sign, &tables);
    }
    let width = tables.first().map_or(0, |table| table.width.min(size));
    for batch in tables.chunks((MAX_PRODUCT_VALUES / (width * width + 1)).max(1)) {
        for products in workers::map(batch, |table| Square::from_outer_products(width, table.dense(), table.stride())) {
            matrix.add_leading(sign, &products?);
        }
    }
    Ok(())
}

/// The part of [`add_outer_products`] that involves entries. One triangle is summed, a row of the matrix at a time,
/// which then stays in the cache (Gustavson, 1978).
fn add_entry_products(matrix: &mut Square, sign: f64, tables: &[Table]) {
    let size = matrix.size;
    let sums: Vec<ClusterSum> = tables.iter().flat_map(Table::clusters).collect();
    // Each cluster that has an entry in the column, with that entry's place among its own.
    let mut by_column: Vec<Vec<(u32, u32)>> = vec![Vec::new(); size];
    for (cluster, sum) in (0..).zip(&sums) {
        for (place, entry) in (0..).zip(sum.entries) {
            by_column[entry.column as usize].push((cluster, place));
        }
    }
    workers::map(matrix.values.chunks_mut(size).zip(&by_column), |(row, holders)| {
        for (k, &(cluster, place)) in holders.iter().enumerate() {
            if let Some(&(cluster, place)) = holders.get(k + 1) {
                let next = &sums[cluster as usize].entries[place as usize..];
                prefetch_bytes(next.as_ptr(), size_of_val(next));
            }
            let sum = &sums[cluster as usize];
            let value = sign * sum.entries[place as usize].value;
            for (total, other) in row.iter_mut().zip(sum.dense) {
                *total += value * other;
            }
            for other in &sum.entries[place as usize..] {
                row[other.column as usize] += value * other.value;
            }
        }
    });
    for i in 0..tables[0].width {
        for j in tables[0].width..size {
            matrix.values[i * size + j] = matrix.values[j * size + i];
        }
    }
    matrix.mirror();
}

/// Sets negative eigenvalues to zero, and says whether there were any.
///
/// Eigenvalues depend on the coordinates, so they are those of the coefficients as reported: each is one of the
/// `functionals` of the working ones. `to_working` maps a vector of reported coefficients back.
pub fn repair(
    covariance: &mut Square,
    functionals: &[&Sparse],
    to_working: impl Fn(&[f64]) -> Vec<f64>,
) -> Result<bool> {
    if covariance.is_semidefinite() {
        return Ok(false);
    }
    let negative_part = graded::negative_part(functionals, covariance)?;
    let roots: Vec<f64> = negative_part.iter().flat_map(|root| to_working(root)).collect();
    let excess = Square::from_outer_products(covariance.size, &roots, covariance.size)?;
    covariance.add_leading(1.0, &excess);
    covariance.mirror();
    Ok(!roots.is_empty())
}
