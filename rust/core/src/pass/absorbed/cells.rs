//! The combinations of levels that occur, by group.

use std::ops::Range;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::kernel::lanes::runs;
use crate::kernel::scatter::extremes;

/// The table that finds a group's cells has at least so many slots for each row, so that few collide.
const SLOTS_PER_ROW: usize = 4;
const MIN_SLOTS: usize = 1 << 12;
/// Few workers have so many employers, and most firms have more years.
const LONG_GROUP: usize = 4;
/// Odd, so that the levels of one effect never collide in a table that could hold them all. It is 2^32 / golden ratio.
const HASH_FACTOR: usize = 0x9e37_79b9;

#[derive(Default, Serialize, Deserialize)]
pub struct Cells {
    /// The number of effects besides the largest.
    pub width: usize,
    /// Ascending.
    pub groups: Vec<u32>,
    /// Where each group's cells end.
    pub ends: Vec<u32>,
    /// Each cell's level in each of the other effects.
    pub levels: Vec<u32>,
    /// Made on first use.
    #[serde(skip)]
    joining: OnceLock<Vec<u32>>,
}

/// Items, such as rows, in the order of their groups.
pub(super) struct Order {
    pub items: Vec<u32>,
    /// The cell of each.
    pub cells: Vec<u32>,
    /// Where each group's items end.
    pub ends: Vec<u32>,
}

impl Cells {
    pub fn count(&self) -> usize {
        self.ends.last().map_or(0, |&end| end as usize)
    }

    #[inline]
    pub fn levels_of(&self, cell: usize) -> &[u32] {
        &self.levels[cell * self.width..][..self.width]
    }

    /// Calls `visit` with each of a cell's levels. The everyday case of one has no loop.
    #[inline(always)]
    pub fn for_each_level(&self, cell: usize, mut visit: impl FnMut(usize)) {
        if self.width == 1 {
            return visit(self.levels[cell] as usize);
        }
        for &level in self.levels_of(cell) {
            visit(level as usize);
        }
    }

    /// Each group with its cells.
    #[inline]
    pub fn by_group(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.groups.iter().map(|&group| group as usize).zip(runs(&self.ends))
    }

    /// The places of the groups that have several cells: those with two, with three, and then the rest. In that order
    /// the processor foresees where a short loop ends, and still reads the long groups one after another.
    pub fn joining(&self) -> &[u32] {
        self.joining.get_or_init(|| {
            let mut by_size: [Vec<u32>; LONG_GROUP + 1] = Default::default();
            for (cells, group) in runs(&self.ends).zip(0..) {
                by_size[cells.len().min(LONG_GROUP)].push(group);
            }
            by_size[2..].concat()
        })
    }

    /// Calls `visit` with each cell and its level in every effect.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(usize, &[u32])) {
        let mut levels = vec![0; self.width + 1];
        for (group, cells) in self.by_group() {
            levels[self.width] = group as u32;
            for cell in cells {
                let mut effect = 0;
                self.for_each_level(cell, |level| {
                    levels[effect] = level as u32;
                    effect += 1;
                });
                visit(cell, &levels);
            }
        }
    }

    /// Calls `visit` with each cell and its levels in two effects, of which the first is the earlier.
    #[inline]
    pub fn for_each_pair(&self, [first, second]: [usize; 2], mut visit: impl FnMut(usize, u32, u32)) {
        for (group, cells) in self.by_group() {
            for cell in cells {
                let levels = self.levels_of(cell);
                visit(cell, levels[first], levels.get(second).copied().unwrap_or(group as u32));
            }
        }
    }

    /// One cell for each group, as if there were no other effect.
    pub(super) fn of_groups(&self) -> Self {
        let ends = (1..=self.groups.len() as u32).collect();
        Self { groups: self.groups.clone(), ends, ..Self::default() }
    }

    /// Sorts `count` items into cells. `levels_of` an item are those of the `width` other effects, and then its group.
    pub(super) fn of_items<'a>(count: usize, width: usize, levels_of: impl Fn(usize) -> &'a [u32]) -> (Self, Order) {
        let groups: Vec<u32> = (0..count).map(|item| levels_of(item)[width]).collect();
        let (lowest, highest) = extremes(&groups);
        let mut places = vec![0_u32; (highest - lowest) as usize + 1];
        for group in &groups {
            places[(group - lowest) as usize] += 1;
        }
        let longest = places.iter().copied().max().unwrap_or(0) as usize;

        let mut cells = Self { width, levels: Vec::with_capacity(count * width), ..Self::default() };
        let mut order = Order { items: vec![0; count], cells: Vec::with_capacity(count), ends: Vec::new() };
        let mut filled = 0;
        for (group, place) in (lowest..).zip(&mut places).filter(|(_, items)| **items > 0) {
            filled += std::mem::replace(place, filled);
            cells.groups.push(group);
            order.ends.push(filled);
        }
        for (item, group) in groups.iter().enumerate() {
            let place = &mut places[(group - lowest) as usize];
            order.items[*place as usize] = item as u32;
            *place += 1;
        }

        // Open addressing. A slot holds one more than a cell, and counts as free if that is an earlier group's.
        let mut slots = vec![0_u32; (SLOTS_PER_ROW * longest).max(MIN_SLOTS).next_power_of_two()];
        let mask = slots.len() - 1;
        let mut made = 0;
        for items in runs(&order.ends) {
            let earlier = made;
            for &item in &order.items[items] {
                let levels = &levels_of(item as usize)[..width];
                let mut slot = levels
                    .iter()
                    .fold(0_usize, |hash, &level| hash.wrapping_add(level as usize).wrapping_mul(HASH_FACTOR))
                    & mask;
                while slots[slot] > earlier && !cells.levels_of(slots[slot] as usize - 1).iter().eq(levels) {
                    slot = (slot + 1) & mask;
                }
                if slots[slot] <= earlier {
                    made += 1;
                    slots[slot] = made;
                    for &level in levels {
                        cells.levels.push(level);
                    }
                }
                order.cells.push(slots[slot] - 1);
            }
            cells.ends.push(made);
        }
        cells.levels.shrink_to_fit();
        (cells, order)
    }

    /// The cells that any of the `parts` has, and where each part's groups and cells lie among them.
    pub(super) fn union(parts: &[&Self]) -> (Self, Vec<Places>) {
        let width = parts[0].width;
        let mut levels = Vec::new();
        for part in parts {
            part.for_each(|_, cell_levels| levels.extend(cell_levels.iter().copied()));
        }
        let count = levels.len() / (width + 1);
        let (union, order) = Self::of_items(count, width, |item| &levels[item * (width + 1)..][..width + 1]);
        let mut by_item = vec![(0, 0); count];
        for (group, items) in runs(&order.ends).enumerate() {
            for place in items {
                by_item[order.items[place] as usize] = (group, order.cells[place] as usize);
            }
        }
        let mut rest = &by_item[..];
        let places_of = |part: &&Self| {
            let part_places;
            (part_places, rest) = rest.split_at(part.count());
            let groups = runs(&part.ends).map(|cells| part_places[cells.start].0).collect();
            Places { groups, cells: part_places.iter().map(|&(_, cell)| cell).collect() }
        };
        let places = parts.iter().map(places_of).collect();
        (union, places)
    }
}

/// For each group and cell of a part, its index in a union.
pub(super) struct Places {
    pub groups: Vec<usize>,
    pub cells: Vec<usize>,
}
