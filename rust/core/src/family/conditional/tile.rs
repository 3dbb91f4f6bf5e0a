//! Matched sets as they are stored for their likelihood.

use crate::kernel::LANES;

/// How the sets of a tile are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// Sets of one size with one event each, as [`crate::kernel::sets::Lanes`] describes.
    OneEvent,
    /// One set, row by row. A row ends with its number of copies, which is negative unless they are events.
    Single,
}

/// Some sets, with each column less a value that is constant within a set.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    pub layout: Layout,
    /// The columns that are stored. All others are zero here.
    pub columns: &'a [usize],
    /// Whether an offset follows them.
    pub has_offset: bool,
    /// The rows that are stored for each set.
    pub rows: usize,
    pub sets: usize,
    pub values: &'a [f64],
    /// One for each set, and zeros for any lanes that are left.
    pub weights: &'a [f64],
}

impl Layout {
    /// The sets that lie side by side.
    pub fn lanes(self) -> usize {
        if self == Self::OneEvent { LANES } else { 1 }
    }

    /// The values in a row of so many `columns`, an offset among them.
    pub fn row_len(self, columns: usize) -> usize {
        columns + usize::from(self == Self::Single)
    }

    /// Where a row of a set begins, in a tile of sets with so many `rows`. Its values are [`Self::lanes`] apart.
    #[inline]
    pub fn row_start(self, set: usize, row: usize, rows: usize, row_len: usize) -> usize {
        match self {
            Self::OneEvent => (set / LANES * rows + row) * row_len * LANES + set % LANES,
            Self::Single => row * row_len,
        }
    }
}

impl Tile<'_> {
    pub(super) fn row_len(&self) -> usize {
        self.layout.row_len(self.columns.len() + usize::from(self.has_offset))
    }

    /// The rows of each set, with the event that [`Layout::OneEvent`] does not store.
    pub fn size(&self) -> usize {
        self.rows + usize::from(self.layout == Layout::OneEvent)
    }

    /// The value at a `place` in a row, which counts up to [`Self::size`].
    pub fn get(&self, set: usize, row: usize, place: usize) -> f64 {
        if row == self.rows {
            return 0.0;
        }
        self.values[self.layout.row_start(set, row, self.rows, self.row_len()) + place * self.layout.lanes()]
    }

    pub fn is_event(&self, row: usize) -> bool {
        match self.layout {
            Layout::OneEvent => row == self.rows,
            Layout::Single => self.get(0, row, self.row_len() - 1) > 0.0,
        }
    }
}
