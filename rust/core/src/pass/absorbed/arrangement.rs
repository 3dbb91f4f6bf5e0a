//! A frame's rows, copied in the order of their groups.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::Cells;
use super::rows::Rows;
use crate::design::{Block, Direction, EffectLimits, Effects, Problem, Reader};
use crate::kernel::{LANES, MemorySpan, padded, prefetch_bytes, zeros};
use crate::linalg::dot;
use crate::pass::Local;
use crate::table::{Frame, LevelFinder, NO_LEVEL};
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
pub struct RowCache(Option<Arc<Mutex<Option<Arc<Section>>>>>);

impl RowCache {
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
    pub cache: RowCache,
}

impl Arrangement {
    pub fn new(effects: Arc<Effects>, group_rows: &[usize], centres: Vec<f64>, budget: usize, cache: RowCache) -> Self {
        let shard_rows = SHARD_ROWS.max(group_rows.iter().sum::<usize>().div_ceil(MAX_SHARDS));
        let mut earlier = 0;
        let shard_of = |rows: &usize| {
            let shard = earlier / shard_rows;
            earlier += rows;
            shard as u16
        };
        let shards = Arc::new(group_rows.iter().map(shard_of).collect());
        Self { effects, shards, centres, replaced: Vec::new(), separating: Vec::new(), limits: None, budget, cache }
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
            if let Some(copy) = self.cache.0.as_ref().filter(|_| count <= section_rows) {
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

    /// The records of a block's rows, with the `centres` taken from the slopes' columns.
    fn write(self, block: &Block, centres: &[f64], out: &mut Vec<f64>) {
        out.clear();
        out.resize(block.len * self.len(), 0.0);
        let positions = &block.problem().design.positions;
        let dense = (0..block.dense.width()).filter_map(|column| Some((positions[column]?.0, block.dense.raw(column))));
        let counts = block.counts();
        let weights = self.has_weights.then(|| [block.frequencies(), block.weights()]);
        let others =
            [counts.success, counts.failure].into_iter().chain(block.offset()).chain(weights.into_iter().flatten());
        for (place, values) in dense.chain((self.slopes..).zip(others)) {
            let centre = centres.get(place).copied().unwrap_or(0.0);
            for (record, x) in out.chunks_exact_mut(self.len()).zip(values) {
                record[place] = x - centre;
            }
        }
        if !block.cells.is_empty() {
            for (i, record) in out.chunks_exact_mut(self.len()).enumerate() {
                block.for_each_entry(i, |column, x| {
                    if let Some(position) = positions[column] {
                        record[position.0] = x;
                    }
                });
            }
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
    fn new(frame: &Frame, arrangement: &Arrangement, finders: &[LevelFinder], span: Range<usize>) -> Result<Self> {
        let effects = &arrangement.effects;
        let first_group = effects.groups().start;
        let mut levels = Vec::with_capacity(span.len() * effects.count());
        for first in span.clone().step_by(BLOCK_ROWS) {
            effects.push_levels(finders, first..span.end.min(first + BLOCK_ROWS), &mut levels);
        }
        let mut counts = vec![0; arrangement.shard_count()];
        for (_, row_levels) in
            span.clone().zip(levels.chunks(effects.count())).filter(|&(row, _)| frame.mask.keeps(row))
        {
            if row_levels.contains(&NO_LEVEL) {
                return Err(Error::malformed("the levels of an effect changed between two passes"));
            }
            counts[usize::from(arrangement.shards[row_levels[row_levels.len() - 1] as usize - first_group])] += 1;
        }
        Ok(Self { span, levels, counts, rooms: Vec::new() })
    }

    /// Writes each used row to its shard.
    fn deal(mut self, reader: &Reader, arrangement: &Arrangement, record: Record, section_start: usize) -> Result<()> {
        let first_group = arrangement.effects.groups().start;
        let mut block = Block::new(reader, BLOCK_ROWS)?;
        let mut records = Vec::new();
        for first in self.span.clone().step_by(BLOCK_ROWS) {
            block.read(first..self.span.end.min(first + BLOCK_ROWS), first + BLOCK_ROWS)?;
            if block.len == 0 {
                continue;
            }
            record.write(&block, &arrangement.centres, &mut records);
            for (i, row_record) in records.chunks_exact(record.len()).enumerate() {
                let row = block.row(i);
                let levels = &self.levels[(row - self.span.start) * record.effects..][..record.effects];
                let shard = usize::from(arrangement.shards[levels[record.effects - 1] as usize - first_group]);
                let (numbers, tags) = &mut self.rooms[shard];
                take(numbers, record.len()).copy_from_slice(row_record);
                let row_tags = take(tags, record.tags());
                row_tags[..record.effects].copy_from_slice(levels);
                row_tags[record.effects] = (row - section_start) as u32;
                // There are too many shards for the processor to notice that each is written in order.
                prefetch_bytes(numbers.as_ptr().wrapping_add(LANES), size_of_val(row_record));
                prefetch_bytes(tags.as_ptr().wrapping_add(LANES), 1);
            }
        }
        Ok(())
    }
}

/// Takes so many values from the start of a `room`.
#[inline]
fn take<'a, T>(room: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    room.split_off_mut(..len).expect("the rows were counted")
}

/// Cuts `values` into parts of these lengths.
fn cut<T>(mut values: &mut [T], lengths: impl Iterator<Item = usize>) -> Vec<&mut [T]> {
    lengths.map(|len| take(&mut values, len)).collect()
}

impl Section {
    /// A counting sort in two stages: rows are dealt to shards, and each shard is then sorted in the cache.
    fn new(problem: &Problem, rows: &Local, arrangement: &Arrangement, span: Range<usize>) -> Result<Self> {
        let record = Record::of(problem, arrangement);
        let reader = Reader::new(problem, rows.frame, rows.workers)?;
        let finders = arrangement.effects.finders(rows.frame);
        let hand_rows = span.len().div_ceil(MAX_TASKS).max(DEALING_TASK_ROWS).next_multiple_of(BLOCK_ROWS);
        let hand = |first: usize| Hand::new(rows.frame, arrangement, &finders, first..span.end.min(first + hand_rows));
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
            upcoming: MemorySpan { start: self.numbers[shard.place.end..].as_ptr(), len: shard.place.len() },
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
    let records = numbers[..rows * record.len()].to_vec();
    let record_of = |item: u32| &records[item as usize * record.len()..][..record.len()];
    let (values, columns) = numbers.split_at_mut(record.slopes_len(rows));
    for (i, &item) in order.iter().enumerate() {
        values[i * record.slopes..][..record.slopes].copy_from_slice(&record_of(item)[..record.slopes]);
    }
    values[rows * record.slopes..].fill(0.0);
    for (place, column) in (record.slopes..).zip(columns.chunks_mut(padded(rows))) {
        for (x, &item) in column.iter_mut().zip(order) {
            *x = records[item as usize * record.len() + place];
        }
        column[rows..].fill(0.0);
    }

    let project = |direction: &Direction, item: u32| {
        dot(&direction.slopes, record_of(item)) + direction.of_levels(levels_of(item as usize))
    };
    for (slope, direction) in &arrangement.replaced {
        for (i, &item) in order.iter().enumerate() {
            values[i * record.slopes + slope] = project(direction, item);
        }
    }
    for direction in &arrangement.separating {
        for i in (0..rows).filter(|&i| project(direction, order[i]).abs() > Direction::SEPARATING_MOVE) {
            columns[i] = 0.0;
            columns[padded(rows) + i] = 0.0;
        }
    }
}
