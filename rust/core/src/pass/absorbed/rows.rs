//! A frame's rows, copied in the order of their groups.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::Cells;
use crate::design::{Block, Direction, EffectLimits, Effects, Problem, Reader};
use crate::kernel::lanes::{Bundle, Lanes, add_row_products};
use crate::kernel::link::{Counts, Information, Totals, derivatives};
use crate::kernel::{LANES, Prefetcher, padded, zeros};
use crate::linalg::dot;
use crate::pass::Local;
use crate::table::{Frame, Keys, NO_LEVEL};
use crate::workers::{self, Merge};
use crate::{Error, Result};

/// A shard of about so many rows stays in the second-level cache while it is worked on.
const SHARD_ROWS: usize = 1 << 13;
/// Rows are dealt to all the shards at once, and each one's end must stay in the cache.
const MAX_SHARDS: usize = 1024;
const BLOCK_ROWS: usize = 512;
const DEALING_TASK_ROWS: usize = 1 << 16;
const MAX_TASKS: usize = 64;
/// A task zeroes and merges sums of its own, so it must have so many rows for each entry of them.
const ROWS_PER_SUM: usize = 8;
/// Whatever the budget, so many rows are copied at once.
const MIN_SECTION_ROWS: usize = 1 << 12;
const CYCLES_PER_VALUE: f64 = 8.0;

/// The copy of rows that are in memory, which is kept between passes if it fits the budget.
#[derive(Clone, Default)]
pub struct Copies(Option<Arc<Mutex<Option<Arc<Section>>>>>);

impl Copies {
    pub fn kept() -> Self {
        Self(Some(Arc::default()))
    }

    /// Forgets the copy, which no longer matches its arrangement.
    pub fn renew(&mut self) {
        self.0 = self.0.as_ref().map(|_| Arc::default());
    }
}

/// How rows are ordered, which of them count, and what their working columns are.
#[derive(Clone, Serialize, Deserialize)]
pub struct Arrangement {
    pub effects: Arc<Effects>,
    /// The shard of each group, counted from the first group.
    shards: Arc<Vec<u16>>,
    /// What is taken from each slope's column.
    pub centres: Vec<f64>,
    /// Working columns that are a function of the centred row, in place of a centred column.
    pub replaced: Vec<(usize, Arc<Direction>)>,
    /// Rows that one of these moves get no weight, nor do those that the `limits` settle.
    pub separating: Vec<Arc<Direction>>,
    pub limits: Option<Arc<EffectLimits>>,
    /// The bytes that a copy may take.
    budget: usize,
    #[serde(skip)]
    pub copies: Copies,
}

impl Arrangement {
    pub fn new(effects: Arc<Effects>, group_rows: &[usize], centres: Vec<f64>, budget: usize, copies: Copies) -> Self {
        let shard_rows = SHARD_ROWS.max(group_rows.iter().sum::<usize>().div_ceil(MAX_SHARDS));
        let mut earlier = 0;
        let shard_of = |rows: &usize| {
            let shard = earlier / shard_rows;
            earlier += rows;
            shard as u16
        };
        let shards = Arc::new(group_rows.iter().map(shard_of).collect());
        Self { effects, shards, centres, replaced: Vec::new(), separating: Vec::new(), limits: None, budget, copies }
    }

    pub fn slopes(&self) -> usize {
        self.centres.len()
    }

    fn shard_count(&self) -> usize {
        self.shards.last().map_or(0, |&last| usize::from(last) + 1)
    }

    /// Adds each shard of a frame to sums that start as `zero`, and that hold about `size` numbers.
    pub(super) fn fold<T: Merge>(
        &self,
        problem: &Problem,
        rows: &Local,
        size: usize,
        zero: impl Fn() -> Result<T> + Sync,
        add: impl Fn(&Rows, &mut T) -> Result<()> + Sync,
    ) -> Result<T> {
        let record = Record::of(problem, self);
        let count = rows.frame.rows;
        let section_rows = (self.budget / record.bytes()).clamp(MIN_SECTION_ROWS, 1 << 31).next_multiple_of(BLOCK_ROWS);
        let fold_section = |section: &Section| {
            let tasks = (section.rows / (ROWS_PER_SUM * size).max(SHARD_ROWS)).clamp(2, MAX_TASKS);
            workers::reduce(0..section.shards.len(), 1 << tasks.ilog2(), &|shards| {
                let mut sums = zero()?;
                for shard in &section.shards[shards] {
                    rows.workers.check()?;
                    add(&section.view(shard, problem), &mut sums)?;
                }
                Ok(sums)
            })
        };
        rows.workers.run(CYCLES_PER_VALUE * (count * record.len()) as f64, || {
            if let Some(copy) = self.copies.0.as_ref().filter(|_| count <= section_rows) {
                let lock = || copy.lock().unwrap_or_else(PoisonError::into_inner);
                let kept = lock().take().and_then(Arc::into_inner);
                let mut section = kept.map_or_else(|| Section::new(problem, rows, self, 0..count), Ok)?;
                section.drop_settled(self.limits.as_ref());
                let section = lock().insert(Arc::new(section)).clone();
                return fold_section(&section);
            }
            let mut total = None;
            for first in (0..count).step_by(section_rows) {
                let mut section = Section::new(problem, rows, self, first..count.min(first + section_rows))?;
                section.drop_settled(self.limits.as_ref());
                total.merge(Some(fold_section(&section)?));
            }
            total.map_or_else(&zero, Ok)
        })
    }
}

/// The numbers that are kept of a row: its slopes' columns, its successes and failures, and those of these that apply.
#[derive(Clone, Copy)]
struct Record {
    slopes: usize,
    effects: usize,
    has_offset: bool,
    /// Whether it has a frequency, and a frequency times a sampling weight.
    has_weights: bool,
}

impl Record {
    fn of(problem: &Problem, arrangement: &Arrangement) -> Self {
        Self {
            slopes: arrangement.slopes(),
            effects: arrangement.effects.count(),
            has_offset: problem.design.offset.is_some(),
            has_weights: problem.outcome.frequency.is_some() || problem.outcome.sampling.is_some(),
        }
    }

    fn columns(self) -> usize {
        2 + usize::from(self.has_offset) + 2 * usize::from(self.has_weights)
    }

    fn len(self) -> usize {
        self.slopes + self.columns()
    }

    /// A row's levels and its place in the frame.
    fn tags(self) -> usize {
        self.effects + 1
    }

    /// Levels are held up to three times while rows are sorted.
    fn bytes(self) -> usize {
        size_of::<f64>() * self.len() + 3 * size_of::<u32>() * self.tags()
    }

    /// A sorted shard holds its rows of slopes, and then each of the other columns.
    fn slopes_len(self, rows: usize) -> usize {
        padded(rows * self.slopes) + LANES
    }

    fn shard_len(self, rows: usize) -> usize {
        self.slopes_len(rows) + self.columns() * padded(rows)
    }

    /// Writes the record of a block's row `i` over zeros.
    #[inline]
    fn write(self, block: &Block, i: usize, out: &mut [f64]) {
        let positions = &block.problem().design.positions;
        let (slopes, others) = out.split_at_mut(self.slopes);
        let mut set = |column: usize, x: f64| {
            if let Some(position) = positions[column] {
                slopes[position.0] = x;
            }
        };
        for column in 0..block.dense.width() {
            set(column, block.dense.raw(column)[i]);
        }
        block.for_each_entry(i, set);
        let counts = block.counts();
        others[0] = counts.success[i];
        others[1] = counts.failure[i];
        if let Some(offset) = block.offset() {
            others[2] = offset[i];
        }
        if self.has_weights {
            others[self.columns() - 2] = block.frequencies()[i];
            others[self.columns() - 1] = block.weights()[i];
        }
    }
}

/// The order of one shard's rows.
struct Sorted {
    number: usize,
    /// Where its numbers lie in the section's.
    place: Range<usize>,
    cells: Arc<Cells>,
    ends: Vec<u32>,
    row_cells: Vec<u32>,
    origins: Vec<u32>,
}

/// Consecutive rows of a frame.
struct Section {
    first: usize,
    rows: usize,
    record: Record,
    numbers: Vec<f64>,
    /// Those that have rows.
    shards: Vec<Sorted>,
    /// The limits whose rows have lost their weight.
    dropped: Option<Arc<EffectLimits>>,
}

/// Some rows of a frame with their levels, and the room that they have in each shard.
struct Hand<'a> {
    span: Range<usize>,
    levels: Vec<u32>,
    counts: Vec<usize>,
    rooms: Vec<(&'a mut [f64], &'a mut [u32])>,
}

impl Hand<'_> {
    fn new(frame: &Frame, arrangement: &Arrangement, keys: &[Keys], span: Range<usize>) -> Result<Self> {
        let effects = &arrangement.effects;
        let first_group = effects.groups().start;
        let mut levels = Vec::with_capacity(span.len() * effects.count());
        for first in span.clone().step_by(BLOCK_ROWS) {
            effects.push_levels(keys, first..span.end.min(first + BLOCK_ROWS), &mut levels);
        }
        let mut counts = vec![0; arrangement.shard_count()];
        for (_, own) in span.clone().zip(levels.chunks(effects.count())).filter(|&(row, _)| frame.mask.keeps(row)) {
            if own.contains(&NO_LEVEL) {
                return Err(Error::malformed("the levels of an effect changed between two passes"));
            }
            counts[usize::from(arrangement.shards[own[own.len() - 1] as usize - first_group])] += 1;
        }
        Ok(Self { span, levels, counts, rooms: Vec::new() })
    }

    /// Writes each used row to its shard.
    fn deal(mut self, reader: &Reader, arrangement: &Arrangement, record: Record, section_start: usize) -> Result<()> {
        let first_group = arrangement.effects.groups().start;
        let mut block = Block::new(reader, BLOCK_ROWS)?;
        let mut filled = vec![0; self.rooms.len()];
        for first in self.span.clone().step_by(BLOCK_ROWS) {
            block.read(first..self.span.end.min(first + BLOCK_ROWS), first + BLOCK_ROWS)?;
            for i in 0..block.len {
                let row = block.row(i);
                let levels = &self.levels[(row - self.span.start) * record.effects..][..record.effects];
                let shard = usize::from(arrangement.shards[levels[record.effects - 1] as usize - first_group]);
                let (numbers, tags) = &mut self.rooms[shard];
                record.write(&block, i, &mut numbers[filled[shard] * record.len()..][..record.len()]);
                let origin = (row - section_start) as u32;
                for (tag, &value) in
                    tags[filled[shard] * record.tags()..].iter_mut().zip(levels.iter().chain([&origin]))
                {
                    *tag = value;
                }
                filled[shard] += 1;
            }
        }
        Ok(())
    }
}

/// Cuts `values` into parts of these lengths.
fn cut<T>(mut values: &mut [T], lengths: impl Iterator<Item = usize>) -> Vec<&mut [T]> {
    lengths.map(|len| values.split_off_mut(..len).expect("the parts fit")).collect()
}

impl Section {
    /// A counting sort in two stages: rows are dealt to shards, and each shard is then sorted in the cache.
    fn new(problem: &Problem, rows: &Local, arrangement: &Arrangement, span: Range<usize>) -> Result<Self> {
        let record = Record::of(problem, arrangement);
        let reader = Reader::new(problem, rows.frame, rows.workers)?;
        let keys = arrangement.effects.keys(rows.frame);
        let hand_rows = span.len().div_ceil(MAX_TASKS).max(DEALING_TASK_ROWS).next_multiple_of(BLOCK_ROWS);
        let hand = |first: usize| Hand::new(rows.frame, arrangement, &keys, first..span.end.min(first + hand_rows));
        let mut hands: Vec<Hand> =
            workers::map(span.clone().step_by(hand_rows), hand).into_iter().collect::<Result<_>>()?;

        let rows_in = |shard: usize| (shard, hands.iter().map(|hand| hand.counts[shard]).sum());
        let sizes: Vec<(usize, usize)> = (0..arrangement.shard_count()).map(rows_in).collect();
        let number_lengths = || sizes.iter().map(|&(_, rows)| if rows == 0 { 0 } else { record.shard_len(rows) });
        let tag_lengths = || sizes.iter().map(|&(_, rows)| rows * record.tags());
        let mut numbers: Vec<f64> = zeros(number_lengths().sum())?;
        let mut tags: Vec<u32> = zeros(tag_lengths().sum())?;

        let rooms = cut(&mut numbers, number_lengths()).into_iter().zip(cut(&mut tags, tag_lengths()));
        for (shard, (numbers, tags)) in rooms.enumerate() {
            let numbers = cut(numbers, hands.iter().map(|hand| hand.counts[shard] * record.len()));
            let tags = cut(tags, hands.iter().map(|hand| hand.counts[shard] * record.tags()));
            for (hand, room) in hands.iter_mut().zip(numbers.into_iter().zip(tags)) {
                hand.rooms.push(room);
            }
        }
        let deal = |hand: Hand| rows.workers.check().and_then(|()| hand.deal(&reader, arrangement, record, span.start));
        workers::map(hands, deal).into_iter().collect::<Result<()>>()?;

        let mut unsorted = Vec::new();
        let mut start = 0;
        let dealt = cut(&mut numbers, number_lengths()).into_iter().zip(cut(&mut tags, tag_lengths()));
        for (number, (numbers, tags)) in dealt.enumerate().filter(|(_, (_, tags))| !tags.is_empty()) {
            let place = start..start + numbers.len();
            start = place.end;
            unsorted.push((number, place, numbers, tags));
        }
        let shards = workers::map(unsorted, |(number, place, numbers, tags)| {
            let levels_of = |row: usize| &tags[row * record.tags()..][..record.effects];
            let (cells, order) = Cells::of_items(tags.len() / record.tags(), record.effects - 1, levels_of);
            sort_numbers(arrangement, record, &order.items, levels_of, numbers);
            let mut origins = order.items;
            for origin in &mut origins {
                *origin = tags[*origin as usize * record.tags() + record.effects];
            }
            Sorted { number, place, cells: Arc::new(cells), ends: order.ends, row_cells: order.cells, origins }
        });
        Ok(Self { first: span.start, rows: span.len(), record, numbers, shards, dropped: None })
    }

    /// Takes the weight from the rows that the `limits` settle. Those only ever grow.
    fn drop_settled(&mut self, limits: Option<&Arc<EffectLimits>>) {
        let is_new = |limits: &&Arc<EffectLimits>| self.dropped.as_ref().is_none_or(|old| !Arc::ptr_eq(old, limits));
        let Some(limits) = limits.filter(is_new) else { return };
        let record = self.record;
        let numbers = cut(&mut self.numbers, self.shards.iter().map(|shard| shard.place.len()));
        workers::map(numbers.into_iter().zip(&self.shards), |(numbers, shard)| {
            let mut is_settled = vec![false; shard.cells.count()];
            shard.cells.for_each(|cell, levels| is_settled[cell] = limits.limit(levels) != 0.0);
            let rows = shard.row_cells.len();
            let counts = &mut numbers[record.slopes_len(rows)..];
            for i in (0..rows).filter(|&i| is_settled[shard.row_cells[i] as usize]) {
                counts[i] = 0.0;
                counts[padded(rows) + i] = 0.0;
            }
        });
        self.dropped = Some(limits.clone());
    }

    fn view<'a>(&'a self, shard: &'a Sorted, problem: &'a Problem) -> Rows<'a> {
        let len = shard.row_cells.len();
        let (values, rest) = self.numbers[shard.place.clone()].split_at(self.record.slopes_len(len));
        let mut columns = rest.chunks(padded(len));
        let mut column_if = |is_kept: bool| if is_kept { columns.next() } else { None };
        Rows {
            problem,
            shard: shard.number,
            len,
            slopes: self.record.slopes,
            values,
            success: column_if(true).unwrap_or_default(),
            failure: column_if(true).unwrap_or_default(),
            offset: column_if(self.record.has_offset),
            frequencies: column_if(self.record.has_weights),
            weights: column_if(self.record.has_weights),
            cells: &shard.cells,
            ends: &shard.ends,
            row_cells: &shard.row_cells,
            origins: &shard.origins,
            section_start: self.first,
        }
    }
}

/// Turns a shard's records into working rows and columns, in the given `order`.
fn sort_numbers<'a>(
    arrangement: &Arrangement,
    record: Record,
    order: &[u32],
    levels_of: impl Fn(usize) -> &'a [u32],
    numbers: &mut [f64],
) {
    let rows = order.len();
    let mut records = numbers[..rows * record.len()].to_vec();
    numbers.fill(0.0);
    let (values, columns) = numbers.split_at_mut(record.slopes_len(rows));
    for (i, &item) in order.iter().enumerate() {
        let item = item as usize;
        let (centred, others) = records[item * record.len()..][..record.len()].split_at_mut(record.slopes);
        let working = &mut values[i * record.slopes..][..record.slopes];
        for ((x, working), centre) in centred.iter_mut().zip(&mut *working).zip(&arrangement.centres) {
            *x -= centre;
            *working = *x;
        }
        let along = |direction: &Direction| dot(&direction.slopes, centred) + direction.of_levels(levels_of(item));
        for (slope, direction) in &arrangement.replaced {
            working[*slope] = along(direction);
        }
        if arrangement.separating.iter().any(|direction| along(direction).abs() > Direction::SEPARATING_MOVE) {
            others[..2].fill(0.0);
        }
        for (k, &x) in others.iter().enumerate() {
            columns[k * padded(rows) + i] = x;
        }
    }
}

/// One shard's rows. Those that were dropped are still here, with no successes and no failures. Columns are padded.
pub(super) struct Rows<'a> {
    problem: &'a Problem,
    pub shard: usize,
    pub len: usize,
    pub slopes: usize,
    values: &'a [f64],
    pub success: &'a [f64],
    pub failure: &'a [f64],
    pub offset: Option<&'a [f64]>,
    pub frequencies: Option<&'a [f64]>,
    /// Frequencies times sampling weights.
    pub weights: Option<&'a [f64]>,
    pub cells: &'a Arc<Cells>,
    /// Where each group's rows end.
    pub ends: &'a [u32],
    pub row_cells: &'a [u32],
    origins: &'a [u32],
    section_start: usize,
}

/// The derivatives of each row's log-likelihood in its linear predictor.
pub(super) struct RowDerivatives {
    pub scores: Vec<f64>,
    pub weights: Vec<f64>,
    pub totals: Totals,
}

impl Rows<'_> {
    #[inline]
    pub fn is_kept(&self, i: usize) -> bool {
        self.success[i] + self.failure[i] > 0.0
    }

    /// Row `i` of the working columns.
    #[inline]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.values[i * self.slopes..][..self.slopes]
    }

    /// The frame's row that is row `i` here.
    #[inline]
    pub fn origin(&self, i: usize) -> usize {
        self.section_start + self.origins[i] as usize
    }

    pub fn bundles(&self) -> Vec<Bundle<'_>> {
        let bundle = |first: usize| Bundle { values: &self.values[first..], width: self.slopes, ends: self.ends };
        (0..self.slopes).step_by(LANES).map(bundle).collect()
    }

    /// Each row's product with a vector of coefficients.
    pub fn product(&self, coefficients: &[f64]) -> Vec<f64> {
        let (slopes, levels) = coefficients.split_at(self.slopes);
        let by_cell = self.cells.sums(levels);
        let mut products = Vec::with_capacity(padded(self.len));
        products.extend(self.row_cells.iter().map(|&cell| by_cell[cell as usize]));
        for (bundle, slopes) in self.bundles().into_iter().zip(slopes.chunks(LANES)) {
            add_row_products(bundle, &Lanes::leading(slopes), &mut products);
        }
        products.resize(padded(self.len), 0.0);
        products
    }

    pub fn linear_predictor(&self, coefficients: &[f64]) -> Vec<f64> {
        let mut eta = self.product(coefficients);
        if let Some(offset) = self.offset {
            workers::add(&mut eta, offset);
        }
        eta
    }

    pub fn derivatives(&self, eta: &[f64], information: Information) -> RowDerivatives {
        let outcome = &self.problem.outcome;
        let single = outcome.trials.is_none() && self.weights.is_none();
        let counts =
            Counts { success: self.success, failure: self.failure, single, prefetcher: &Prefetcher::default() };
        let mut scores = vec![0.0; eta.len()];
        let mut weights = vec![0.0; eta.len()];
        let mut totals = Totals::default();
        for first in (0..eta.len()).step_by(BLOCK_ROWS) {
            let block = first..eta.len().min(first + BLOCK_ROWS);
            let link = self.problem.link;
            let own = derivatives(
                link,
                information,
                &eta[block],
                counts.from(first),
                &mut scores[first..],
                &mut weights[first..],
            );
            totals.log_likelihood += own.log_likelihood;
            totals.weight += own.weight;
        }
        RowDerivatives { scores, weights, totals }
    }
}
