//! Which rows of a frame make up each group.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::kernel::buckets::{advance, counts_to_starts};
use crate::table::{Codes, Frame, Label};
use crate::workers;

/// A group's rows, ascending.
pub enum Rows {
    Span(Range<usize>),
    Listed(Vec<u32>),
}

impl Rows {
    pub fn first(&self) -> Option<usize> {
        match self {
            Self::Span(span) => Some(span.start),
            Self::Listed(rows) => rows.first().map(|&row| row as usize),
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Span(span) => span.len(),
            Self::Listed(rows) => rows.len(),
        }
    }

    pub fn into_list(self) -> Vec<u32> {
        match self {
            Self::Span(span) => (span.start as u32..span.end as u32).collect(),
            Self::Listed(rows) => rows,
        }
    }
}

/// Rows with a missing value are included, so that they can be counted. Some groups may be empty.
pub enum Partition {
    /// Every row is used, and each group lies in one piece. These are its edges.
    Together(Vec<usize>),
    /// A group is its piece of every run.
    Scattered(Vec<KeyRun>),
}

/// Consecutive rows sorted by group, and the edges of the groups among them.
pub struct KeyRun {
    rows: Vec<u32>,
    edges: Vec<u32>,
}

impl Partition {
    pub fn new(frame: &Frame, keys: &[Arc<Codes>]) -> Self {
        let (ids, count) = combine(keys);
        let edges = (frame.dropped.total() == 0).then(|| edges(&ids, count)).flatten();
        edges.map_or_else(|| Self::Scattered(sort(frame, &ids, count)), Self::Together)
    }

    pub fn groups(&self) -> usize {
        match self {
            Self::Together(edges) => edges.len() - 1,
            Self::Scattered(runs) => runs.first().map_or(0, |run| run.edges.len() - 1),
        }
    }

    /// The rows in the groups before this one.
    pub fn before(&self, group: usize) -> usize {
        match self {
            Self::Together(edges) => edges[group],
            Self::Scattered(runs) => runs.iter().map(|run| run.edges[group] as usize).sum(),
        }
    }

    pub fn rows(&self, group: usize) -> Rows {
        match self {
            Self::Together(edges) => Rows::Span(edges[group]..edges[group + 1]),
            Self::Scattered(runs) => {
                let mut rows = Vec::with_capacity(self.before(group + 1) - self.before(group));
                for run in runs {
                    rows.extend(&run.rows[run.edges[group] as usize..run.edges[group + 1] as usize]);
                }
                Rows::Listed(rows)
            }
        }
    }
}

pub fn has_key(keys: &[Arc<Codes>], row: usize) -> bool {
    keys.iter().all(|key| key.codes[row] > 0)
}

/// The labels of a row that [`has_key`].
pub fn labels_of(keys: &[Arc<Codes>], row: usize) -> impl Iterator<Item = Label> {
    keys.iter().map(move |key| key.labels[key.codes[row] as usize - 1].clone())
}

/// The labels of a row's group, unless one is missing.
pub fn key_of(keys: &[Arc<Codes>], row: usize) -> Option<Vec<Label>> {
    has_key(keys, row).then(|| labels_of(keys, row).collect())
}

/// A number for each row's combination of keys, and a bound on those numbers.
fn combine(keys: &[Arc<Codes>]) -> (Cow<'_, [u32]>, usize) {
    let mut ids = Cow::from(&keys[0].codes[..]);
    let mut count = keys[0].labels.len() + 1;
    for key in &keys[1..] {
        let run = (ids.len() / 64).max(1 << 16);
        let pairs = |k: usize| ids[k * run..].iter().copied().zip(key.codes[k * run..].iter().copied()).take(run);
        let runs = 0..ids.len().div_ceil(run);
        let mut numbers = HashMap::default();
        for mut found in workers::map(runs.clone(), |k| Vec::from_iter(pairs(k).collect::<foldhash::HashSet<_>>())) {
            found.sort_unstable();
            for pair in found {
                let next = numbers.len() as u32;
                numbers.entry(pair).or_insert(next);
            }
        }
        let combined = workers::map(runs, |k| pairs(k).map(|pair| numbers[&pair]).collect::<Vec<_>>());
        ids = combined.concat().into();
        count = numbers.len();
    }
    (ids, count)
}

/// Where the id changes, from the first row to the end, if no id comes back.
fn edges(ids: &[u32], count: usize) -> Option<Vec<usize>> {
    const PIECE: usize = 32;
    let run = (ids.len() / 64).max(1 << 16);
    let changes = workers::map((1..ids.len()).step_by(run), |first| {
        let mut found = Vec::new();
        let end = ids.len().min(first + run);
        for first in (first..end).step_by(PIECE) {
            let piece = first..end.min(first + PIECE);
            if ids[piece.clone()].iter().fold(0, |bits, id| bits | (id ^ ids[first - 1])) != 0 {
                found.extend(piece.filter(|&row| ids[row] != ids[row - 1]));
                if found.len() >= count {
                    return None;
                }
            }
        }
        Some(found)
    });
    let mut edges = vec![0];
    for found in changes {
        edges.extend(found?);
    }
    let mut seen = vec![false; count];
    let once =
        edges.iter().all(|&row| ids.get(row).is_some_and(|&id| !std::mem::replace(&mut seen[id as usize], true)));
    edges.push(ids.len());
    once.then_some(edges)
}

/// Each task sorts a run of rows by counting.
fn sort(frame: &Frame, ids: &[u32], count: usize) -> Vec<KeyRun> {
    let run = (ids.len() / 64).max(1 << 16).max(24 * count);
    workers::map(ids.chunks(run).enumerate(), |(k, ids)| {
        let used = || (k * run..).zip(ids).filter(|entry| frame.dropped.missing > 0 || frame.mask.keeps(entry.0));
        let mut edges = vec![0; count + 1];
        for (_, &id) in used() {
            edges[id as usize + 1] += 1;
        }
        let mut rows = vec![0; counts_to_starts(&mut edges[1..])];
        for (row, &id) in used() {
            rows[advance(&mut edges[id as usize + 1])] = row as u32;
        }
        KeyRun { rows, edges }
    })
}
