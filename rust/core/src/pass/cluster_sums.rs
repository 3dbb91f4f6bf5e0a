//! Vectors summed within clusters, whatever a row's vector is.
//!
//! Each task fills a [`Table`] of its own. Merging adds up tables that hold much the same clusters, and only gathers
//! the others. [`ClusterSums::consolidate`] then adds those up in shards of the keys, so that this too is parallel.
//! The data alone fixes tasks and shards.
//!
//! The sums grow with the clusters. To bound them, a pass keeps only the keys in a [`KeyRange`], and halves that range
//! whenever the sums outgrow their budget. The caller asks again for the rest.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::kernel::rows::add_rows;
use crate::kernel::scatter::extremes;
use crate::kernel::{Buffer, padded};
use crate::table::Keys;
use crate::workers::{self, Merge};
use crate::{Error, Result};

/// Ids below this, as most are, find their rows without hashing. Their index then takes at most 1 MB.
const SMALL_IDS: u64 = 1 << 18;
/// A cluster's key, with its place in a hash map that may be half empty.
const BYTES_PER_KEY: usize = 48;
/// A shard of about so many rows stays in the second-level cache.
const SHARD_ROWS: usize = 1 << 13;
const MAX_SHARDS: usize = 256;
/// A range is never halved for fewer clusters, whatever the budget, so that the passes stay few.
const MIN_CLUSTERS: usize = 64;

/// The keys whose top `depth` bits are `prefix`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct KeyRange {
    prefix: u64,
    depth: u32,
}

impl KeyRange {
    fn holds(self, key: u64) -> bool {
        key.unbounded_shr(64 - self.depth) == self.prefix
    }

    fn first_half(self) -> Self {
        Self { prefix: 2 * self.prefix, depth: self.depth + 1 }
    }

    /// The range that follows this one, unless it is the last.
    pub fn next(self) -> Option<Self> {
        (self.prefix + 1 < 1 << self.depth).then_some(Self { prefix: self.prefix + 1, ..self })
    }
}

/// A term of the sum in one row and column of a [`Table`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Entry {
    row: u32,
    pub column: u32,
    pub value: f64,
}

/// A stable counting sort.
fn sorted_by(entries: &[Entry], key: impl Fn(&Entry) -> u32) -> Vec<Entry> {
    let buckets = entries.iter().map(&key).max().map_or(0, |greatest| greatest as usize + 1);
    let mut next = vec![0; buckets + 1];
    for entry in entries {
        next[key(entry) as usize + 1] += 1;
    }
    for bucket in 0..buckets {
        next[bucket + 1] += next[bucket];
    }
    let mut sorted = vec![Entry::default(); entries.len()];
    for entry in entries {
        let place = &mut next[key(entry) as usize];
        sorted[*place] = *entry;
        *place += 1;
    }
    sorted
}

/// One cluster's sums: the leading columns, and the entries of later ones by ascending column.
#[derive(Clone, Copy)]
pub struct ClusterSum<'a> {
    key: u64,
    pub dense: &'a [f64],
    pub entries: &'a [Entry],
}

impl ClusterSum<'_> {
    /// The columns that are not zero, with their values.
    pub fn nonzero(&self) -> impl Iterator<Item = (usize, f64)> {
        let later = self.entries.iter().map(|entry| (entry.column as usize, entry.value));
        self.dense.iter().copied().enumerate().chain(later).filter(|&(_, value)| value != 0.0)
    }
}

/// A row of sums for each of some clusters. Row 0 is no cluster's: it takes whatever is out of range.
#[derive(Serialize, Deserialize)]
pub struct Table {
    /// So many leading columns are stored whole, and the others as entries.
    pub width: usize,
    /// The key of each row from 1 on.
    keys: Vec<u64>,
    /// Row-major, with padded rows.
    dense: Buffer,
    entries: Vec<Entry>,
    /// The inverse of `keys`, while rows are being added.
    #[serde(skip)]
    rows: HashMap<u64, u32>,
    /// The row of each small id that has been met, or else zero.
    #[serde(skip)]
    by_id: Vec<u32>,
}

impl Table {
    fn new(width: usize) -> Result<Self> {
        Ok(Self {
            width,
            keys: Vec::new(),
            dense: Buffer::new(padded(width.max(1)))?,
            entries: Vec::new(),
            rows: HashMap::default(),
            by_id: Vec::new(),
        })
    }

    pub fn stride(&self) -> usize {
        padded(self.width.max(1))
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    fn bytes(&self) -> usize {
        self.count() * bytes_per_cluster(self.width) + size_of_val(&self.entries[..])
    }

    /// The leading columns of the clusters' rows.
    pub fn dense(&self) -> &[f64] {
        &self.dense[self.stride()..]
    }

    /// The leading columns of every row, for a kernel to add to.
    pub fn dense_mut(&mut self) -> &mut [f64] {
        &mut self.dense
    }

    #[inline]
    pub fn add(&mut self, row: u32, column: usize, value: f64) {
        if column < self.width {
            let stride = self.stride();
            self.dense[row as usize * stride + column] += value;
        } else if row != 0 && value != 0.0 {
            self.entries.push(Entry { row, column: column as u32, value });
        }
    }

    /// The sums of each cluster. The entries must have been compacted.
    pub fn clusters(&self) -> impl Iterator<Item = ClusterSum<'_>> {
        let mut rest = &self.entries[..];
        self.keys.iter().zip(self.dense().chunks(self.stride())).zip(1..).map(move |((&key, dense), row)| {
            let entries;
            (entries, rest) = rest.split_at(rest.iter().take_while(|entry| entry.row == row).count());
            ClusterSum { key, dense: &dense[..self.width], entries }
        })
    }

    /// Orders the entries by row and column, and adds up those of one place in the order of their arrival.
    fn compact(&mut self) {
        self.entries = sorted_by(&sorted_by(&self.entries, |entry| entry.column), |entry| entry.row);
        self.entries.dedup_by(|later, first| {
            let same_place = later.row == first.row && later.column == first.column;
            if same_place {
                first.value += later.value;
            }
            same_place
        });
    }

    /// A table of `width` whole columns, with the totals of some sums.
    pub fn total<'a>(width: usize, sums: impl Iterator<Item = ClusterSum<'a>>) -> Result<Self> {
        let mut table = Self::new(width)?;
        let stride = table.stride();
        for sum in sums {
            let row = table.row_of(sum.key);
            table.dense.resize((table.count() + 1) * stride)?;
            let (shared, later) = sum.dense.split_at(width.min(sum.dense.len()));
            for (total, value) in table.dense[row as usize * stride..].iter_mut().zip(shared) {
                *total += value;
            }
            for (column, &value) in (width..).zip(later) {
                table.add(row, column, value);
            }
            for entry in sum.entries {
                table.add(row, entry.column as usize, entry.value);
            }
        }
        table.compact();
        Ok(table)
    }

    #[inline]
    fn row_of(&mut self, key: u64) -> u32 {
        *self.rows.entry(key).or_insert_with(|| {
            self.keys.push(key);
            self.keys.len() as u32
        })
    }

    /// The same for a key with a small `id`. It is not hashed unless others are, so a key that has two ids may get two
    /// rows, which regrouping adds up.
    #[inline]
    fn row_of_small(&mut self, id: usize, key: u64) -> u32 {
        if id >= self.by_id.len() {
            self.by_id.resize(id + 1, 0);
        }
        if self.by_id[id] == 0 {
            self.by_id[id] = if self.rows.is_empty() {
                self.keys.push(key);
                self.keys.len() as u32
            } else {
                self.row_of(key)
            };
        }
        self.by_id[id]
    }

    /// Whether all its rows are found by small ids. Only a task's own table can be so, never a regrouped one.
    fn is_indexed(&self) -> bool {
        self.rows.is_empty() && !self.by_id.is_empty()
    }

    /// Whether adding `other` at once is quicker than regrouping later: it has most of the same clusters, and they can
    /// be matched without hashing.
    fn overlaps(&self, other: &Self) -> bool {
        let shared = || self.by_id.iter().zip(&other.by_id).filter(|&(&left, &right)| left != 0 && right != 0).count();
        self.is_indexed() && other.is_indexed() && other.entries.is_empty() && 2 * shared() > other.count()
    }

    /// Adds a table that it [`Self::overlaps`].
    fn absorb(&mut self, other: &Self) -> Result<()> {
        let met = other.by_id.iter().enumerate().filter(|&(_, &row)| row != 0);
        let pairs: Vec<_> = met.map(|(id, &row)| (self.row_of_small(id, other.keys[row as usize - 1]), row)).collect();
        let stride = self.stride();
        self.dense.resize((self.count() + 1) * stride)?;
        add_rows(&mut self.dense, &other.dense, stride, &pairs);
        Ok(())
    }

    /// Moves the sums of columns `size..` into the `targets`, in place of what these held.
    fn move_columns(&mut self, size: usize, targets: &[usize]) {
        self.entries.retain(|entry| !targets.contains(&(entry.column as usize)));
        let stride = self.stride();
        for row in self.dense.chunks_mut(stride) {
            for (source, &target) in (size..).zip(targets).filter(|&(_, &target)| target < self.width) {
                row[target] = if source < self.width { std::mem::take(&mut row[source]) } else { 0.0 };
            }
        }
        for Entry { row, column, value } in std::mem::take(&mut self.entries) {
            let column = (column as usize).checked_sub(size).map_or(column as usize, |k| targets[k]);
            self.add(row, column, value);
        }
    }

    pub fn scale(&mut self, factor: f64) {
        for value in self.dense.iter_mut().chain(self.entries.iter_mut().map(|entry| &mut entry.value)) {
            *value *= factor;
        }
    }
}

/// What a cluster takes in a table of `width` whole columns, apart from entries.
pub fn bytes_per_cluster(width: usize) -> usize {
    size_of::<f64>() * padded(width) + BYTES_PER_KEY
}

#[derive(Serialize, Deserialize)]
pub struct ClusterSums {
    /// The keys that these sums are complete for.
    pub range: KeyRange,
    max_bytes: usize,
    tables: Vec<Table>,
    /// Whether the tables are compact, and no two hold the same cluster.
    consolidated: bool,
    /// A merge cannot fail, so it leaves its error here.
    exhausted: bool,
}

impl ClusterSums {
    /// The start of a task's sums, which store `width` leading columns whole.
    pub fn new(range: KeyRange, max_bytes: usize, width: usize) -> Result<Self> {
        Ok(Self { range, max_bytes, tables: vec![Table::new(width)?], consolidated: false, exhausted: false })
    }

    /// Adds some rows of the data, given their `ids` among the `keys`. `add` gets the table, and each one's row in it.
    pub fn add(&mut self, ids: &[u64], keys: &Keys, add: impl FnOnce(&mut Table, &[u32]) -> Result<()>) -> Result<()> {
        let table = &mut self.tables[0];
        let mut rows: Vec<u32> = ids.iter().map(|&id| table.by_id.get(id as usize).copied().unwrap_or(0)).collect();
        if extremes(&rows).0 == 0 {
            for (row, &id) in rows.iter_mut().zip(ids).filter(|(row, _)| **row == 0) {
                let key = keys.key(id);
                if !self.range.holds(key) {
                    continue;
                }
                *row = if id < SMALL_IDS { table.row_of_small(id as usize, key) } else { table.row_of(key) };
            }
            // Small ids are usually dense, so the greatest tells how many there will be.
            let expected = table.by_id.len().min(16 * table.count());
            let affordable = self.max_bytes / bytes_per_cluster(table.width);
            table.dense.reserve(expected.min(affordable) * table.stride())?;
            table.dense.resize((table.count() + 1) * table.stride())?;
        }
        add(table, &rows)?;
        self.consolidated = false;
        if self.exceeds(self.max_bytes) { self.shrink(1) } else { Ok(()) }
    }

    /// In sums that had a column for each replacement after their `size` columns, puts those in the `replaced` columns.
    pub fn settle(&mut self, size: usize, replaced: &[usize]) {
        if !replaced.is_empty() {
            workers::map(&mut self.tables, |table| table.move_columns(size, replaced));
            self.consolidated = false;
        }
    }

    pub fn bytes(&self) -> usize {
        self.tables.iter().map(Table::bytes).sum()
    }

    fn count(&self) -> usize {
        self.tables.iter().map(Table::count).sum()
    }

    fn exceeds(&self, bytes: usize) -> bool {
        self.bytes() > bytes
    }

    fn shards(&self) -> usize {
        (self.count() / SHARD_ROWS).clamp(1, MAX_SHARDS).next_power_of_two()
    }

    /// Leaves one row for each cluster in range.
    pub fn consolidate(&mut self) -> Result<()> {
        if self.consolidated { Ok(()) } else { self.regroup(self.shards()) }
    }

    /// The tables, of which no two hold the same cluster.
    pub fn into_tables(mut self) -> Result<Vec<Table>> {
        if self.exhausted {
            return Err(Error::Memory { bytes: self.max_bytes });
        }
        self.consolidate()?;
        Ok(self.tables)
    }

    /// Adds up the tables into `shards`, a power of two, by the low bits of the keys.
    fn regroup(&mut self, shards: usize) -> Result<()> {
        let range = self.range;
        let width = self.tables.iter().map(|table| table.width).min().unwrap_or(0);
        let dealt = workers::map(&mut self.tables, |table| {
            table.compact();
            let mut by_shard = vec![Vec::new(); shards];
            for sum in Table::clusters(table).filter(|sum| range.holds(sum.key)) {
                by_shard[sum.key as usize & (shards - 1)].push(sum);
            }
            by_shard
        });
        let total =
            |shard: usize| Table::total(width, dealt.iter().flat_map(|task_shards| task_shards[shard].iter().copied()));
        self.tables = workers::map(0..shards, total).into_iter().collect::<Result<_>>()?;
        self.consolidated = true;
        Ok(())
    }

    /// Regroups, and halves the range until a quarter of the budget is free, so that this is seldom needed.
    fn shrink(&mut self, shards: usize) -> Result<()> {
        self.regroup(shards)?;
        while self.exceeds(self.max_bytes / 4 * 3) {
            if self.count() <= MIN_CLUSTERS {
                self.max_bytes = 2 * self.bytes();
                break;
            }
            self.range = self.range.first_half();
            self.regroup(shards)?;
        }
        Ok(())
    }
}

impl Merge for ClusterSums {
    /// Both ranges start at the same key, so the narrower is their common part.
    fn merge(&mut self, other: Self) {
        if other.range.depth > self.range.depth {
            self.range = other.range;
        }
        match (&mut self.tables[..], &other.tables[..]) {
            ([total], [table]) if total.overlaps(table) => self.exhausted |= total.absorb(table).is_err(),
            _ => self.tables.extend(other.tables),
        }
        self.consolidated = false;
        self.exhausted |= other.exhausted;
        if self.exhausted || (self.exceeds(self.max_bytes) && self.shrink(self.shards()).is_err()) {
            self.exhausted = true;
            self.tables.clear();
        }
    }
}
