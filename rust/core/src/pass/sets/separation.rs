//! Separation in matched sets.
//!
//! A direction separates if it puts no event below a non-event of the same set. So what a signed row is to
//! [`crate::solver::separation`], the difference of such a pair is here. In the limit, the rows that are tied with some
//! row of the other outcome stay as a smaller set, and the others are certain.

use super::Matching;
use super::buckets::{Bucket, Membership};
use super::dealing::deal;
use super::reading::{RecordReader, raw_problem};
use super::records::Record;
use crate::Result;
use crate::design::{Directions, Exclusion, Problem};
use crate::family::Link;
use crate::linalg::Sparse;
use crate::pass::Local;
use crate::pass::probe::Projected;
use crate::workers;

/// A difference along a direction is zero if it is this much smaller than its terms.
const ROUNDING: f64 = 1e-10;
/// A value counts among those terms with this share of its size, since it was rounded before any difference was taken.
const RAW_SHARE: f64 = 1e-4;
/// The cone is dear to merge, so few tasks build one.
const TASKS: usize = 8;

/// The product of a vector with a row less the set's `first`, and the size of its terms.
fn product(record: &Record, first: &Record, weight_of: impl Fn(usize) -> f64) -> (f64, f64) {
    let mut sum = 0.0;
    let mut size = 0.0;
    for (column, (x, origin)) in record.dense().iter().zip(first.dense()).enumerate() {
        let weight = weight_of(column);
        sum += weight * (x - origin);
        size += weight.abs() * ((x - origin).abs() + RAW_SHARE * x.abs());
    }
    // Entries are taken as they are, which shifts all the set's products alike.
    for &(column, x) in record.entries {
        sum += weight_of(column) * x;
        size += (weight_of(column) * x).abs();
    }
    (sum, size)
}

/// A set's rows as seen along some directions.
struct Projections<'a> {
    directions: &'a Directions,
    /// The [`product`] of each row with each direction.
    products: Vec<(f64, f64)>,
}

impl<'a> Projections<'a> {
    fn new(directions: &'a Directions, set: &[Record]) -> Self {
        let of_row =
            |record| directions.vectors.iter().map(move |vector| product(record, &set[0], |column| vector.get(column)));
        Self { directions, products: set.iter().flat_map(of_row).collect() }
    }

    /// The directions along which two rows differ, with the difference.
    fn differences(&self, event: usize, non_event: usize) -> impl Iterator<Item = (usize, f64)> {
        let count = self.directions.vectors.len();
        (0..count).filter_map(move |k| {
            let (upper, upper_size) = self.products[event * count + k];
            let (lower, lower_size) = self.products[non_event * count + k];
            let noise = ROUNDING * (upper_size + lower_size + self.directions.typical[k]);
            ((upper - lower).abs() > noise).then_some((k, upper - lower))
        })
    }
}

/// Moves the rows that no rule excludes to the front of a set, and returns their number.
pub fn keep_overlap(rules: &[Exclusion], set: &mut [Record]) -> usize {
    let mut len = set.len();
    for rule in rules {
        let rest = &set[..len];
        let kept = match rule {
            Exclusion::Columns(marked) => {
                let is_clear = |row: usize| !rest[row].entries.iter().any(|&(column, _)| marked[column]);
                tied_rows(rest, |event, non_event| is_clear(event) && is_clear(non_event))
            }
            Exclusion::Drifting { coefficients, step } => {
                let project = |vector: &[f64], record| product(record, &rest[0], |column| vector[column]).0;
                let moves: Vec<f64> = rest.iter().map(|record| project(step, record)).collect();
                let eta: Vec<f64> =
                    rest.iter().map(|record| project(coefficients, record) + record.offset().unwrap_or(0.0)).collect();
                tied_rows(rest, |event, non_event| {
                    let is_in_doubt = eta[event] - eta[non_event] < Link::Logit.certain_margin(true);
                    is_in_doubt && (moves[event] - moves[non_event]).abs() <= 1.0
                })
            }
            Exclusion::Directions(directions) => {
                let projections = Projections::new(directions, rest);
                tied_rows(rest, |event, non_event| projections.differences(event, non_event).next().is_none())
            }
        };
        len = kept.len();
        for (place, row) in kept.into_iter().enumerate() {
            set.swap(place, row);
        }
    }
    len
}

/// The rows that have events, and those that have non-events. A row of trials may be among both.
fn by_outcome(set: &[Record]) -> [Vec<usize>; 2] {
    [Record::events, Record::non_events].map(|count| (0..set.len()).filter(|&row| count(&set[row]) > 0).collect())
}

/// The rows, ascending, that are in some pair of an event and a non-event which `is_tied`.
fn tied_rows(set: &[Record], is_tied: impl Fn(usize, usize) -> bool) -> Vec<usize> {
    let [events, non_events] = by_outcome(set);
    let has_partner = |&row: &usize| {
        set[row].events() > 0 && non_events.iter().any(|&other| is_tied(row, other))
            || set[row].non_events() > 0 && events.iter().any(|&other| is_tied(other, row))
    };
    (0..set.len()).filter(has_partner).collect()
}

/// The pairs that have an excluded row, as seen along `directions` in which the kept rows of a set do not differ.
pub fn project(problem: &Problem, matching: &Matching, rows: &Local, directions: &Directions) -> Result<Projected> {
    let cycles = 100.0 * (rows.frame.rows * (1 + directions.vectors.len())) as f64;
    rows.workers.run(cycles, || {
        let raw = raw_problem(problem);
        let reader = RecordReader::new(&raw, matching, rows)?;
        let dealt = deal(&reader)?;
        workers::reduce(0..dealt.indices.len(), TASKS, &|buckets| {
            let mut sums = Projected::new(directions.vectors.len());
            let mut membership = Membership::default();
            for index in &dealt.indices[buckets] {
                let bucket = Bucket::new(&reader.fields, index, &dealt.storage[index.home.clone()]);
                bucket.find_sets(&mut membership);
                for span in membership.spans() {
                    let mut set: Vec<Record> = membership.members[span].iter().map(|&k| bucket.record(k)).collect();
                    let kept = keep_overlap(&problem.exclusions, &mut set);
                    sums.kept += kept;
                    if kept == set.len() {
                        continue;
                    }
                    let projections = Projections::new(directions, &set);
                    for (event, non_event) in excluded_pairs(&set, kept) {
                        rows.workers.check()?;
                        let difference: Sparse = projections.differences(event, non_event).collect();
                        if difference.is_empty() {
                            sums.unmoved += 1;
                        } else {
                            sums.insert(difference.normalised(), rows.workers)?;
                        }
                    }
                }
            }
            Ok(sums)
        })
    })
}

/// Pairs of an event and a non-event whose differences span the cone of a set, of which the first `kept` rows are
/// alike. One of those stands for all, and a pair of two other rows is the sum of two pairs with it.
fn excluded_pairs(set: &[Record], kept: usize) -> Box<dyn Iterator<Item = (usize, usize)>> {
    let [events, non_events] = by_outcome(set);
    if kept == 0 {
        let count = non_events.len();
        return Box::new((0..events.len() * count).map(move |k| (events[k / count], non_events[k % count])));
    }
    let above = events.into_iter().filter(move |&row| row >= kept).map(|row| (row, 0));
    let below = non_events.into_iter().filter(move |&row| row >= kept).map(|row| (0, row));
    Box::new(above.chain(below))
}
