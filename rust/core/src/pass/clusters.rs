//! The score summed within each cluster.
//!
//! These sums are keyed, and grow with the clusters. To bound them, a pass keeps only the keys whose top `depth` bits
//! spell `prefix`, and goes deeper by itself whenever the sums outgrow their budget. The caller asks again for the rest.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::Problem;
use crate::kernel::inspect::mix;
use crate::kernel::link::{Information, derivatives};
use crate::kernel::scatter::extremes;
use crate::kernel::{Buffer, padded};
use crate::table::{Expr, Keys};
use crate::workers::Merge;

/// Ids below this, as most are, find their rows without hashing.
const SMALL_IDS: u64 = 1 << 18;

/// The keys whose top `depth` bits are `prefix`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct KeyRange {
    pub prefix: u64,
    pub depth: u32,
}

impl KeyRange {
    fn holds(self, key: u64) -> bool {
        key.unbounded_shr(64 - self.depth) == self.prefix
    }

    /// The range that follows this one, unless it is the last.
    pub fn next(self) -> Option<Self> {
        (self.prefix + 1 < 1 << self.depth).then_some(Self { prefix: self.prefix + 1, ..self })
    }
}

#[derive(Serialize, Deserialize)]
pub struct ClusterScores {
    pub cluster: Expr,
    pub coefficients: Vec<f64>,
    pub range: KeyRange,
    pub most_clusters: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Clusters {
    /// The keys that these sums are complete for.
    pub range: KeyRange,
    most: usize,
    pub width: usize,
    /// The key of each row of `scores` but the first, which takes whatever is out of range.
    pub keys: Vec<u64>,
    pub scores: Buffer,
    /// Whether memory ran out, which leaves the rest meaningless.
    pub exhausted: bool,
    /// The inverse of `keys`. It is rebuilt after a journey.
    #[serde(skip)]
    rows: HashMap<u64, u32>,
    /// The row of each small id that has been met, in the frame that these sums began on, or else zero.
    #[serde(skip)]
    by_id: Vec<u32>,
}

impl Clusters {
    #[inline]
    fn row_of(&mut self, key: u64) -> u32 {
        if !self.range.holds(key) {
            return 0;
        }
        self.rows.get(&key).copied().unwrap_or_else(|| self.add_key(key))
    }

    /// The row of each id. Most have been met before.
    fn rows_of(&mut self, ids: &[u64], keys: &Keys) -> Vec<u32> {
        let mut rows: Vec<u32> = ids.iter().map(|&id| self.by_id.get(id as usize).copied().unwrap_or(0)).collect();
        if extremes(&rows).0 == 0 {
            rows.iter_mut().zip(ids).filter(|entry| *entry.0 == 0).for_each(|(row, &id)| *row = self.meet(id, keys));
        }
        rows
    }

    #[inline]
    fn meet(&mut self, id: u64, keys: &Keys) -> u32 {
        let row = self.row_of(keys.key(id));
        if id < SMALL_IDS {
            self.by_id.resize(self.by_id.len().max(id as usize + 1), 0);
            self.by_id[id as usize] = row;
        }
        row
    }

    #[cold]
    fn add_key(&mut self, key: u64) -> u32 {
        self.keys.push(key);
        self.rows.insert(key, self.keys.len() as u32);
        self.keys.len() as u32
    }

    /// Adds rows of zeros for new keys.
    fn grow(&mut self) -> Result<()> {
        // Small ids are usually dense, so the greatest tells how many there will be.
        self.scores.reserve(self.by_id.len().min(16 * self.keys.len()).min(self.most) * self.width)?;
        self.scores.resize((self.keys.len() + 1) * self.width)
    }

    /// Narrows the range to at least `depth`, and until the clusters are few enough.
    fn narrow(&mut self, depth: u32) {
        while self.range.depth < depth || self.keys.len() > self.most {
            self.range = KeyRange { prefix: 2 * self.range.prefix, depth: self.range.depth + 1 };
            self.rows.clear();
            self.by_id.clear();
            for (k, key) in std::mem::take(&mut self.keys).into_iter().enumerate() {
                let row = self.row_of(key) as usize;
                self.scores.copy_within((k + 1) * self.width..(k + 2) * self.width, row * self.width);
            }
            self.scores.truncate((self.keys.len() + 1) * self.width);
        }
    }
}

impl Merge for Clusters {
    fn merge(&mut self, other: Self) {
        if self.rows.len() < self.keys.len() {
            self.rows = self.keys.iter().copied().zip(1..).collect();
        }
        if !self.exhausted {
            self.narrow(other.range.depth);
        }
        let rows: Vec<usize> = other.keys.iter().map(|&key| self.row_of(key) as usize).collect();
        // A merge cannot fail, so a lack of memory is left for the solver to find.
        self.exhausted |= other.exhausted || self.grow().is_err();
        if self.exhausted {
            return self.keys.clear();
        }
        for (row, from) in rows.into_iter().zip(other.scores.chunks(self.width).skip(1)) {
            self.scores[row * self.width..].iter_mut().zip(from).for_each(|(to, from)| *to += from);
        }
        self.narrow(0);
    }
}

/// A guess at the clusters that each task will meet, which says how many tasks can be afforded. Some rows from all over
/// tell a few from many.
fn likely_clusters(keys: &Keys, rows: usize) -> usize {
    const LOOKS: usize = 256;
    let looks = (0..if rows < 100 * LOOKS { 0 } else { LOOKS }).map(|k| mix(k as u64) as usize % rows);
    let met: HashSet<u64> = looks.flat_map(|row| keys.ids(row..row + 1)).collect();
    if met.len() < LOOKS * 3 / 4 { 2 * LOOKS } else { 1 << 15 }
}

impl Pass for ClusterScores {
    type Sums = Clusters;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Clusters> {
        let (coefficients, keys) = (problem.basis.combination(&self.coefficients), rows.frame.keys(&self.cluster));
        let (width, most) = (padded(problem.basis.sums_len(&problem.design)), self.most_clusters.max(64));
        let zero = || {
            Ok(Clusters {
                range: self.range,
                most,
                width,
                keys: Vec::new(),
                scores: Buffer::new(width)?,
                exhausted: false,
                rows: HashMap::default(),
                by_id: Vec::new(),
            })
        };
        let plan = Plan { cycles: 20.0, sums: width * likely_clusters(&keys, rows.frame.rows), ..Plan::default() };
        rows.fold(problem, plan, zero, |block, [eta, score, weight, _], sums| {
            if matches!(keys, Keys::Reals(..)) {
                let mut values = vec![0.0; padded(block.span.len())];
                block.evaluate(&self.cluster, &mut values)?;
                self.cluster.column().iter().try_for_each(|&j| rows.frame.columns[j].require_distinct(&values))?;
            }
            let mut own = keys.ids(block.span.clone());
            if !block.kept.is_empty() {
                own = block.kept.iter().map(|&i| own[i as usize]).collect();
            }
            let targets = sums.rows_of(&own, &keys);
            sums.grow()?;
            block.scatter_at(
                &coefficients,
                [eta, score],
                (&targets, &mut sums.scores),
                |block, first, eta, score| {
                    derivatives(problem.link, Information::Expected, eta, block.counts().from(first), score, weight);
                },
            )?;
            sums.narrow(0);
            Ok(())
        })
    }
}
