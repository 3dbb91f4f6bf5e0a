//! The used rows of a frame group by group, so that each group's model can score its own.

use super::partition::{Partition, key_of};
use crate::Result;
use crate::groups::Group;
use crate::table::{Expr, Frame, Label};
use crate::workers::Workers;

impl Group {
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
}
