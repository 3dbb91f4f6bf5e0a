//! The lower triangle of `X'WX` for sparse rows.
//!
//! Plainly, each entry of a row adds its products with the entries up to itself to its column's row of the matrix.
//! [`add_row_by_row`] does just that. It is quickest while the matrix fits the last cache, or if the rows are too few
//! to meet the same cache line twice. Otherwise every product would wait for memory, and [`Sorter`] has these tricks:
//!
//! - The entries are sorted by column, a run of rows at a time, so one row of the matrix stays in the first-level cache
//!   while it gets all its products. The next is prefetched meanwhile.
//! - The data rows are then visited in no order. They are copied with each value beside its column, so that a visit
//!   touches few cache lines, and those are prefetched too.
//! - A column's entries are sorted by their places in their rows, so that the lengths of the loops are predictable.
//! - Threads share the runs of rows, and then strips of the matrix.

use super::SparseRows;
use super::buckets::{advance, counts_to_starts};
use super::dense::Target;
use super::prefetcher::{CACHE_LINE, prefetch};
use super::sparse::prefetch_later;
use crate::workers;

/// The triangle of so many columns takes 8 MB. A last-level cache holds those of a few threads.
pub const MAX_CACHED_COLUMNS: usize = 1448;
/// Sorting pays only with so many entries for each column.
const MIN_SORTED_ENTRIES: usize = 8;
/// Row by row, a block is cut into a strip for each two threads, as a pass has two tasks or more. Each strip looks at
/// all the rows, so more than this many gain nothing.
const MAX_STRIPS: usize = 8;
/// The entries that make a strip worth waking a thread.
const MIN_STRIP_ENTRIES: usize = 2048;
/// The rows of the matrix that are added to together, so that each column and value is loaded once for them all.
const TOGETHER: usize = 4;

/// The entries that are sorted at once, within the second-level cache.
const RUN_ENTRIES: usize = 1 << 16;
/// The rows of the matrix that one thread takes after sorting.
const STRIP: usize = 64;
/// How many entries ahead their data rows are prefetched.
const AHEAD: usize = 20;
/// Later places in a row are not told apart.
const LONGEST_SORTED: usize = 31;

/// Threads share strips of the matrix. Each entry is summed in the order of the rows, whichever strip it lies in.
fn add_row_by_row(rows: &SparseRows, width: usize, weight: &[f64], target: Target) {
    let count = (workers::threads() / 2).min(rows.values.len() / MIN_STRIP_ENTRIES).clamp(1, MAX_STRIPS);
    // The strips have equal parts of the triangle.
    let edge = |k: usize| (width * width * k / count).isqrt();
    let stride = target.stride;
    let mut rest = target.values;
    let strips = (0..count).map(|k| {
        let strip = edge(k)..edge(k + 1);
        let values = rest.split_off_mut(..rest.len().min(strip.len() * stride));
        (strip, values.expect("the strips share the matrix"))
    });
    workers::map(strips, |(strip, values)| {
        let mut target = Target { values, stride };
        for (&weight, (columns, values)) in weight.iter().zip(rows.rows()) {
            prefetch_later(columns, &rows.columns);
            prefetch_later(values, &rows.values);
            let place_of = |edge: usize| columns.partition_point(|&j| (j as usize) < edge);
            let places = if count == 1 { 0..columns.len() } else { place_of(strip.start)..place_of(strip.end) };
            let singles_end = places.start + places.len() % TOGETHER;
            for place in places.start..singles_end {
                add_entries::<1>((columns, values), place, weight, strip.start, &mut target);
            }
            for place in (singles_end..places.end).step_by(TOGETHER) {
                add_entries::<TOGETHER>((columns, values), place, weight, strip.start, &mut target);
            }
        }
    });
}

/// Adds the products of a row's `N` entries from `place` on. The target begins at the matrix's row `top`.
#[inline(always)]
fn add_entries<const N: usize>(row: (&[u32], &[f64]), place: usize, weight: f64, top: usize, target: &mut Target) {
    let (earlier_columns, columns) = row.0[..place + N].split_at(place);
    let (earlier_values, values) = row.1[..place + N].split_at(place);
    let starts: [usize; N] = std::array::from_fn(|k| (columns[k] as usize - top) * target.stride);
    let weighted: [f64; N] = std::array::from_fn(|k| weight * values[k]);
    // One check for each column then covers all its products.
    let room = target.values.len().saturating_sub(starts.into_iter().fold(0, usize::max));
    let sums = target.values.as_mut_ptr();
    let add = |first: usize, j: u32, x: f64| {
        assert!((j as usize) < room);
        for k in first..N {
            // SAFETY: the target has `room` values from each of the starts on.
            unsafe { *sums.add(starts[k]).add(j as usize) += weighted[k] * x };
        }
    };
    for (&j, &x) in earlier_columns.iter().zip(earlier_values) {
        add(0, j, x);
    }
    for k in 0..N {
        add(k, columns[k], values[k]);
    }
}

/// A value times the root of its row's weight. No design has more columns than this type can count.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(2))]
struct Cell {
    value: f64,
    column: u16,
}

/// An entry: the cell that starts its row, and how many after that it is.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(2))]
struct Entry {
    start: u32,
    place: u16,
}

/// The entries of some rows by column, and where each column's begin and end.
#[derive(Default)]
struct EntryRun {
    entries: Vec<Entry>,
    edges: Vec<u32>,
}

/// Scratch, which is kept from block to block.
#[derive(Default)]
pub struct Sorter {
    cells: Vec<Cell>,
    runs: Vec<EntryRun>,
}

impl Sorter {
    /// Adds to a target that starts at the first of the rows' `width` columns.
    pub fn add_gram(&mut self, rows: &SparseRows, width: usize, weight: &[f64], target: Target) {
        let total = rows.values.len();
        if width <= MAX_CACHED_COLUMNS || total < MIN_SORTED_ENTRIES * width {
            return add_row_by_row(rows, width, weight, target);
        }
        assert!(width <= 1 << 16 && total <= u32::MAX as usize);
        let count = total.div_ceil(RUN_ENTRIES.max(16 * width));
        let len = rows.len().div_ceil(count.max(1));
        let stride = target.stride;
        self.cells.resize(total, Cell::default());
        self.runs.resize_with(count, EntryRun::default);
        let mut rest = &mut self.cells[..];
        let parts = self.runs.iter_mut().enumerate().map(|(k, run)| {
            let span = (k * len).min(rows.len())..((k + 1) * len).min(rows.len());
            let cells = rest.split_off_mut(..rows.start(span.end) - rows.start(span.start));
            (run, span, cells.expect("the runs share the cells"))
        });
        workers::map(parts, |(run, span, cells)| run.fill(rows, span, width, weight, cells));
        let strips = target.values.chunks_mut(STRIP * stride).take(width.div_ceil(STRIP)).enumerate().rev();
        workers::map(strips, |(k, values)| {
            self.add_strip(k * STRIP..width.min((k + 1) * STRIP), Target { values, stride });
        });
    }

    fn add_strip(&self, strip: std::ops::Range<usize>, target: Target) {
        let mut column_entries = Vec::new();
        let mut next = Vec::new();
        self.collect(strip.start, &mut next);
        for (j, sums) in strip.clone().zip(target.values.chunks_mut(target.stride)) {
            std::mem::swap(&mut column_entries, &mut next);
            next.clear();
            if j + 1 < strip.end {
                self.collect(j + 1, &mut next);
            }
            let len = column_entries.len();
            column_entries.extend((0..AHEAD).map(|k| next.get(k).copied().unwrap_or_default()));
            // The matrix's next row is prefetched evenly over this one's entries.
            let mut later = sums.as_ptr().wrapping_add(target.stride);
            let step = (size_of::<f64>() * j / len.max(1) + 1).min(CACHE_LINE);
            for (entry, ahead) in column_entries[..len].iter().zip(&column_entries[AHEAD..]) {
                let start = self.cells.as_ptr().wrapping_add(ahead.start as usize);
                let bytes = size_of::<Cell>() * (ahead.place as usize + 1) - 1;
                for at in [0, bytes / 2, bytes] {
                    prefetch(start.wrapping_byte_add(at));
                }
                prefetch(later);
                later = later.wrapping_byte_add(step);
                let cells = &self.cells[entry.start as usize..][..entry.place as usize + 1];
                let x = cells[entry.place as usize].value;
                for cell in cells {
                    sums[cell.column as usize] += x * cell.value;
                }
            }
        }
    }

    /// Lists column `j`'s entries of all the runs, by place.
    fn collect(&self, j: usize, list: &mut Vec<Entry>) {
        list.clear();
        for run in &self.runs {
            let run_entries = &run.entries[run.edges[j] as usize..run.edges[j + 1] as usize];
            super::prefetch_bytes(
                run_entries.as_ptr_range().end.wrapping_byte_add(CACHE_LINE),
                size_of_val(run_entries).min(4 * CACHE_LINE),
            );
            list.extend_from_slice(run_entries);
        }
        if list.iter().all(|entry| { entry.place } == { list[0].place }) {
            return;
        }
        let len = list.len();
        let mut starts = [0; LONGEST_SORTED + 1];
        let key = |entry: Entry| (entry.place as usize).min(LONGEST_SORTED);
        for &entry in list.iter() {
            starts[key(entry)] += 1;
        }
        counts_to_starts(&mut starts);
        list.extend_from_within(..);
        let (sorted, unsorted) = list.split_at_mut(len);
        for &entry in unsorted.iter() {
            sorted[advance(&mut starts[key(entry)])] = entry;
        }
        list.truncate(len);
    }
}

impl EntryRun {
    fn fill(
        &mut self,
        rows: &SparseRows,
        span: std::ops::Range<usize>,
        width: usize,
        weight: &[f64],
        cells: &mut [Cell],
    ) {
        let first = rows.start(span.start);
        self.entries.resize(cells.len(), Entry::default());
        self.edges.clear();
        self.edges.resize(width + 1, 0);
        let next = &mut self.edges[1..];
        let entries = &mut self.entries[..];
        for (columns, entries) in rows.columns[first..first + cells.len()].chunks(8).zip(entries.chunks(8)) {
            prefetch(entries.as_ptr());
            for &j in columns {
                next[j as usize] += 1;
            }
        }
        counts_to_starts(next);
        for i in span {
            let start = rows.start(i);
            let (columns, values) = rows.row(i);
            let root = weight[i].sqrt();
            let row_cells = &mut cells[start - first..][..columns.len()];
            for (place, ((&j, x), cell)) in columns.iter().zip(values).zip(row_cells).enumerate() {
                *cell = Cell { value: root * x, column: j as u16 };
                entries[advance(&mut next[j as usize])] = Entry { start: start as u32, place: place as u16 };
            }
        }
    }
}
