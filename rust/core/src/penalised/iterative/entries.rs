//! The entries of some rows outside the dense columns, arranged in two ways.
//!
//! [`Tiles`] serve products with all the columns: their loops have no short runs to mispredict, and what they reach at
//! random stays in the second-level cache. [`ByColumn`] serves coordinate descent, and products with a few columns.

use std::ops::Range;

use crate::Result;
use crate::kernel::sparse::for_each_entry;
use crate::kernel::zeros;

/// A tile's rows and columns are counted in 16 bits. Three sums for each of its columns take 768 kB.
const TILE_ROWS: usize = 1 << 16;
const TILE_COLUMNS: usize = 1 << 15;

#[derive(Clone, Default)]
struct Tile {
    /// The row and the column of each entry.
    places: Vec<[u16; 2]>,
    /// Empty while all are one.
    values: Vec<f64>,
}

impl Tile {
    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(usize, usize, f64)) {
        if self.values.is_empty() {
            for &[row, column] in &self.places {
                visit(row.into(), column.into(), 1.0);
            }
        } else {
            for (&[row, column], &x) in self.places.iter().zip(&self.values) {
                visit(row.into(), column.into(), x);
            }
        }
    }
}

pub struct Tiles {
    size: usize,
    /// For each range of columns, a tile for each range of rows.
    panels: Vec<Vec<Tile>>,
}

impl Tiles {
    pub fn new(rows: usize, size: usize) -> Self {
        Self { size, panels: vec![vec![Tile::default(); rows.div_ceil(TILE_ROWS)]; size.div_ceil(TILE_COLUMNS)] }
    }

    /// The rows of each column must ascend.
    #[inline(always)]
    pub fn push(&mut self, row: usize, column: usize, x: f64) {
        let tile = &mut self.panels[column / TILE_COLUMNS][row / TILE_ROWS];
        if x != 1.0 || !tile.values.is_empty() {
            tile.values.resize(tile.places.len(), 1.0);
            tile.values.push(x);
        }
        tile.places.push([(row % TILE_ROWS) as u16, (column % TILE_COLUMNS) as u16]);
    }

    pub fn count(&self) -> usize {
        self.panels.iter().flatten().map(|tile| tile.places.len()).sum()
    }

    /// Each panel that has any of the ascending `columns`, with its first column and their places in the list.
    fn panels_with<'a>(&'a self, columns: &'a [u32]) -> impl Iterator<Item = (&'a [Tile], usize, Range<usize>)> {
        let place = |column: usize| columns.partition_point(|&j| (j as usize) < column);
        let panels = (0..).step_by(TILE_COLUMNS).zip(&self.panels);
        let all = panels.map(move |(first, panel)| (&panel[..], first, place(first)..place(first + TILE_COLUMNS)));
        all.filter(|(_, _, places)| !places.is_empty())
    }

    /// `out += X vector`.
    pub fn add_product(&self, columns: &[u32], vector: &[f64], out: &mut [f64]) {
        for (panel, first, places) in self.panels_with(columns) {
            let mut factors = vec![0.0; self.size.min(TILE_COLUMNS)];
            for k in places {
                factors[columns[k] as usize - first] = vector[k];
            }
            for (tile, out) in panel.iter().zip(out.chunks_mut(TILE_ROWS)) {
                tile.for_each(|i, j, x| out[i] += factors[j] * x);
            }
        }
    }

    /// For each of the columns, appends the `N` sums of `terms`, which takes an entry's row and value.
    pub fn append_sums<const N: usize>(
        &self,
        columns: &[u32],
        terms: impl Fn(usize, f64) -> [f64; N],
        out: &mut Vec<f64>,
    ) {
        for (panel, first, places) in self.panels_with(columns) {
            let mut sums = vec![[0.0; N]; self.size.min(TILE_COLUMNS)];
            for (first_row, tile) in (0..).step_by(TILE_ROWS).zip(panel) {
                tile.for_each(|i, j, x| add_terms(&mut sums[j], terms(first_row + i, x)));
            }
            for &j in &columns[places] {
                out.extend_from_slice(&sums[j as usize - first]);
            }
        }
    }
}

#[inline(always)]
pub fn add_terms<const N: usize>(sums: &mut [f64; N], terms: [f64; N]) {
    for k in 0..N {
        sums[k] += terms[k];
    }
}

/// The sums of so many `terms`, in four running totals so that no addition waits for the one before.
#[inline(always)]
fn interleaved_sums<const N: usize>(count: usize, terms: impl Fn(usize) -> [f64; N]) -> [f64; N] {
    const TOTALS: usize = 4;
    let mut totals = [[0.0; N]; TOTALS];
    for group in 0..count / TOTALS {
        for (k, total) in totals.iter_mut().enumerate() {
            add_terms(total, terms(group * TOTALS + k));
        }
    }
    let mut sums = [0.0; N];
    for k in count - count % TOTALS..count {
        add_terms(&mut sums, terms(k));
    }
    for total in totals {
        add_terms(&mut sums, total);
    }
    sums
}

/// Compressed sparse columns.
#[derive(Default)]
pub struct ByColumn {
    starts: Vec<u32>,
    rows: Vec<u32>,
    /// Empty if all are one.
    values: Vec<f64>,
}

impl ByColumn {
    /// A counting sort, one panel at a time.
    pub fn new(tiles: &Tiles) -> Result<Self> {
        let all_ones = tiles.panels.iter().flatten().all(|tile| tile.values.is_empty());
        let mut rows: Vec<u32> = zeros(tiles.count())?;
        let mut values: Vec<f64> = zeros(if all_ones { 0 } else { rows.len() })?;
        let mut starts = Vec::with_capacity(tiles.size + 1);
        let mut entries = 0;
        for panel in &tiles.panels {
            let mut cursors = vec![0; TILE_COLUMNS.min(tiles.size - starts.len())];
            for tile in panel {
                tile.for_each(|_, j, _| cursors[j] += 1);
            }
            for cursor in &mut cursors {
                entries += std::mem::replace(cursor, entries);
            }
            starts.extend(&cursors);
            for (first_row, tile) in (0..).step_by(TILE_ROWS).zip(panel) {
                tile.for_each(|i, j, x| {
                    let at = cursors[j] as usize;
                    cursors[j] += 1;
                    rows[at] = (first_row + i) as u32;
                    if !all_ones {
                        values[at] = x;
                    }
                });
            }
        }
        starts.push(entries);
        Ok(Self { starts, rows, values })
    }

    #[inline(always)]
    pub fn entries(&self, column: usize) -> Range<usize> {
        self.starts[column] as usize..self.starts[column + 1] as usize
    }

    /// Visits the row and the value of each entry of a column.
    #[inline(always)]
    pub fn for_each(&self, column: usize, mut visit: impl FnMut(usize, f64)) {
        let entries = self.entries(column);
        let rows = &self.rows[entries.clone()];
        if self.values.is_empty() {
            for &row in rows {
                visit(row as usize, 1.0);
            }
        } else {
            for_each_entry((rows, &self.values[entries]), visit);
        }
    }

    /// The `N` sums over a column of `terms`, which takes an entry's row and value.
    #[inline(always)]
    pub fn sums<const N: usize>(&self, column: usize, terms: impl Fn(usize, f64) -> [f64; N]) -> [f64; N] {
        let entries = self.entries(column);
        let rows = &self.rows[entries.clone()];
        if self.values.is_empty() {
            interleaved_sums(rows.len(), |k| terms(rows[k] as usize, 1.0))
        } else {
            let values = &self.values[entries];
            interleaved_sums(rows.len(), |k| terms(rows[k] as usize, values[k]))
        }
    }
}
