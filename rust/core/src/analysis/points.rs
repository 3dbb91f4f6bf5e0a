//! Order statistics of weighted points in memory, with as little sorting as will do.

use crate::pass::histogram::Point;
use crate::pass::probe::Extent;
use crate::workers::{self, Merge};

/// Up to so many points are simply sorted.
const FEW: usize = 64;

/// The order of floats as an order of integers.
fn key(point: &Point) -> i64 {
    let bits = point.0.to_bits() as i64;
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

pub fn sort(points: &mut [Point]) {
    points.sort_unstable_by_key(key);
}

pub fn weight(points: &[Point]) -> f64 {
    let (groups, rest) = points.as_chunks::<4>();
    let mut sums = [0.0; 4];
    for group in groups {
        for (sum, point) in sums.iter_mut().zip(group) {
            *sum += point.1.abs();
        }
    }
    rest.iter().map(|point| point.1.abs()).chain(sums).sum()
}

/// Replaces each of the ascending `targets` by the least value whose points and all lower ones weigh more than it, or
/// else by the greatest value. The points, of which there must be some, are rearranged.
pub fn select(points: &mut [Point], targets: &mut [f64]) {
    select_between(points, targets, (0.0, weight(points)), 0);
}

/// The points' weights run from `start` to `end`. A split goes where equal weights would put the middle target, and on
/// every third level in the middle, in case they are far from equal.
fn select_between(points: &mut [Point], targets: &mut [f64], (start, end): (f64, f64), depth: usize) {
    let Some(&middle) = targets.get(targets.len() / 2) else { return };
    let share = if depth % 3 == 2 { 0.5 } else { (middle - start) / (end - start) };
    let place = ((share * points.len() as f64) as usize).min(points.len() - 1);
    let (below, &mut (value, signed_weight), above) = points.select_nth_unstable_by_key(place, key);
    let from = start + weight(below);
    let to = from + signed_weight.abs();
    let lower = if below.is_empty() { 0 } else { targets.partition_point(|&target| target < from) };
    let upper = if above.is_empty() { targets.len() } else { targets.partition_point(|&target| target < to) };
    let (lower, rest) = targets.split_at_mut(lower);
    let (here, upper) = rest.split_at_mut(upper - lower.len());
    here.fill(value);
    workers::join(
        || select_between(below, lower, (start, from), depth + 1),
        || select_between(above, upper, (to, end), depth + 1),
    );
}

/// Over groups of successes and failures in rising order: the pairs with the success higher, with those inside a group
/// counted as `tie`; and the two totals.
pub fn sweep(groups: impl Iterator<Item = (f64, f64)>, tie: f64) -> (f64, f64, f64) {
    groups.fold((0.0, 0.0, 0.0), |(pairs, successes, below), (up, down)| {
        (pairs + up * (below + tie * down), successes + up, below + down)
    })
}

/// Adds a point to the total weights of successes and of failures. A failure's weight is stored negated.
fn with_point((up, down): (f64, f64), point: &Point) -> (f64, f64) {
    let success_weight = if point.1 > 0.0 { point.1 } else { 0.0 };
    (up + success_weight, down + (success_weight - point.1))
}

fn concordant_sorted(points: &[Point]) -> f64 {
    sweep(points.chunk_by(|a, b| a.0 == b.0).map(|tied| tied.iter().fold((0.0, 0.0), with_point)), 0.5).0
}

/// The weight of the pairs with the success higher, and half that of the tied ones. The points are dealt to more cells
/// than there are points, and only the few that share a cell with the other outcome are sorted.
pub fn concordant(mut points: Vec<Point>) -> f64 {
    let (low, high) = extremes(&points);
    let count = (2 * points.len()).min(1 << 16);
    let scale = count as f64 / (high - low);
    if points.len() <= FEW || !scale.is_normal() {
        sort(&mut points);
        return concordant_sorted(&points);
    }
    let cell = |point: &Point| (((point.0 - low) * scale) as u32).min(count as u32 - 1) as u16;
    let (places, mut cells): (Vec<u16>, _) = (points.iter().map(cell).collect(), vec![(0.0, 0.0); count]);
    for (&place, point) in places.iter().zip(&points) {
        cells[place as usize] = with_point(cells[place as usize], point);
    }
    let mut mixed = 0;
    for (k, &place) in places.iter().enumerate() {
        let (up, down) = cells[place as usize];
        points[mixed] = points[k];
        mixed += usize::from((up > 0.0) & (down > 0.0));
    }
    sort(&mut points[..mixed]);
    let within: f64 = points[..mixed].chunk_by(|a, b| cell(a) == cell(b)).map(concordant_sorted).sum();
    sweep(cells.into_iter(), 0.0).0 + within
}

/// The least value and the greatest, in four chains that run side by side.
fn extremes(points: &[Point]) -> (f64, f64) {
    let (groups, rest) = points.as_chunks::<4>();
    let mut ranges = [Extent::EMPTY; 4];
    for group in groups {
        for (range, point) in ranges.iter_mut().zip(group) {
            range.include(point.0);
        }
    }
    let [mut all, others @ ..] = ranges;
    for point in rest {
        all.include(point.0);
    }
    for other in others {
        all.merge(other);
    }
    (all.low, all.high)
}
