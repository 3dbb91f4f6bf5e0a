//! The lower triangle of `X'WX` for sparse rows.
//!
//! Plainly, each entry of a row adds its products with the entries up to itself to its column's row of the matrix.
//! Taken row by row, every product would land on another cache line of a matrix that fits no cache. The tricks:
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
use super::prefetcher::prefetch;
use crate::workers;

const RUN_ENTRIES: usize = 1 << 16;
const STRIP: usize = 64;
const AHEAD: usize = 20;
const LONGEST_SORTED: usize = 31;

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
        assert!(width <= 1 << 16 && total <= u32::MAX as usize);
        let count = total.div_ceil(RUN_ENTRIES.max(16 * width));
        let (len, stride) = (rows.len().div_ceil(count.max(1)), target.stride);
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
        let (mut own, mut next) = (Vec::new(), Vec::new());
        self.collect(strip.start, &mut next);
        for (j, sums) in strip.clone().zip(target.values.chunks_mut(target.stride)) {
            std::mem::swap(&mut own, &mut next);
            next.clear();
            if j + 1 < strip.end {
                self.collect(j + 1, &mut next);
            }
            let len = own.len();
            own.extend((0..AHEAD).map(|k| next.get(k).copied().unwrap_or_default()));
            let (mut later, step) = (sums.as_ptr().wrapping_add(target.stride), (8 * j / len.max(1) + 1).min(64));
            for (entry, prefetcher) in own[..len].iter().zip(&own[AHEAD..]) {
                let start = self.cells.as_ptr().wrapping_add(prefetcher.start as usize);
                let bytes = size_of::<Cell>() * (prefetcher.place as usize + 1) - 1;
                [0, bytes / 2, bytes].into_iter().for_each(|at| prefetch(start.wrapping_byte_add(at)));
                prefetch(later);
                later = later.wrapping_byte_add(step);
                let cells = &self.cells[entry.start as usize..][..entry.place as usize + 1];
                let x = cells[entry.place as usize].value;
                cells.iter().for_each(|cell| sums[cell.column as usize] += x * cell.value);
            }
        }
    }

    /// Lists column `j`'s entries of all the runs, by place.
    fn collect(&self, j: usize, list: &mut Vec<Entry>) {
        list.clear();
        for run in &self.runs {
            let own = &run.entries[run.edges[j] as usize..run.edges[j + 1] as usize];
            super::prefetch_bytes(own.as_ptr_range().end.wrapping_byte_add(64), size_of_val(own).min(256));
            list.extend_from_slice(own);
        }
        if list.iter().all(|entry| { entry.place } == { list[0].place }) {
            return;
        }
        let (mut starts, len) = ([0; LONGEST_SORTED + 1], list.len());
        let key = |entry: Entry| (entry.place as usize).min(LONGEST_SORTED);
        list.iter().for_each(|&entry| starts[key(entry)] += 1);
        counts_to_starts(&mut starts);
        list.extend_from_within(..);
        let (sorted, unsorted) = list.split_at_mut(len);
        unsorted.iter().for_each(|&entry| sorted[advance(&mut starts[key(entry)])] = entry);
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
        let (next, entries) = (&mut self.edges[1..], &mut self.entries[..]);
        for (columns, entries) in rows.columns[first..first + cells.len()].chunks(8).zip(entries.chunks(8)) {
            prefetch(entries.as_ptr());
            columns.iter().for_each(|&j| next[j as usize] += 1);
        }
        counts_to_starts(next);
        for i in span {
            let (start, (columns, values), root) = (rows.start(i), rows.row(i), weight[i].sqrt());
            let own = &mut cells[start - first..][..columns.len()];
            for (place, ((&j, x), cell)) in columns.iter().zip(values).zip(own).enumerate() {
                *cell = Cell { value: root * x, column: j as u16 };
                entries[advance(&mut next[j as usize])] = Entry { start: start as u32, place: place as u16 };
            }
        }
    }
}
