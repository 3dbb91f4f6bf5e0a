//! The rows of a frame group by group, for callers that work on each group or share of the groups themselves.

use super::partition::{Partition, key_of};
use crate::Result;
use crate::kernel::inspect::mix;
use crate::table::{Dropped, Expr, Frame, Label};
use crate::workers::Workers;

/// The key and the used rows of each group that has any.
pub fn members(frame: &Frame, by: &[Expr], workers: &Workers) -> Result<Vec<(Vec<Label>, Vec<u32>)>> {
    let keys = by.iter().map(|expr| frame.codes(expr, workers)).collect::<Result<Vec<_>>>()?;
    let partition = workers.run(10.0 * frame.rows as f64, || Ok(Partition::new(frame, &keys)))?;
    let member = |group| {
        let mut rows = partition.rows(group).into_list();
        rows.retain(|&row| frame.mask.keeps(row as usize));
        Some((key_of(&keys, *rows.first()? as usize)?, rows))
    };
    Ok((0..partition.groups()).filter_map(member).collect())
}

/// The key and the dropped rows of each group in which some row misses a value.
pub fn missing(frame: &Frame, by: &[Expr], workers: &Workers) -> Result<Vec<(Vec<Label>, Dropped)>> {
    let mut found = Vec::new();
    if frame.dropped.missing == 0 {
        return Ok(found);
    }
    let keys = by.iter().map(|expr| frame.codes(expr, workers)).collect::<Result<Vec<_>>>()?;
    let partition = workers.run(10.0 * frame.rows as f64, || Ok(Partition::new(frame, &keys)))?;
    for group in 0..partition.groups() {
        let mut unused = partition.rows(group).into_list();
        unused.retain(|&row| !frame.mask.keeps(row as usize));
        let Some(key) = unused.first().and_then(|&row| key_of(&keys, row as usize)) else { continue };
        let dropped = frame.dropped_among(&unused, workers)?;
        if dropped.missing > 0 {
            found.push((key, dropped));
        }
    }
    Ok(found)
}

/// Which of `parts` each row's group belongs to, so that groups can be loaded and fitted a part at a time.
pub fn parts(frame: &Frame, by: &[Expr], parts: u64) -> Vec<u64> {
    let keys = by.iter().map(|expr| frame.keys(expr).read(0..frame.rows));
    let combined = keys.reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| mix(a).wrapping_add(b)).collect());
    combined.unwrap_or_default().into_iter().map(|key| mix(key) % parts).collect()
}
