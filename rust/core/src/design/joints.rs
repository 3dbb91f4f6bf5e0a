//! Small blocks of dummies, taken together as one block of their combinations.
//!
//! `X'WX` costs each row a sum for every pair of categorical blocks, and `X b` one for every block. Five flags have only
//! 32 combinations, so a row can be summed once under its combination, and the totals shared out at the end. With `M`
//! as the matrix that has a one where a combination includes a column, the design is `X = Z M`, and `X'WX = M'(Z'WZ)M`.

use serde::{Deserialize, Serialize};

use super::CategoricalBlock;
use super::block::CategoricalRows;
use crate::kernel::cells::Indicators;
use crate::kernel::scatter::{add_place, gather_add, scatter_add};
use crate::linalg::{Gram, Pattern};

/// More combinations would save little more, and sharing them out takes time in their square.
pub(super) const MAX_COMBINATIONS: usize = 32;
/// The entries that the combinations may add to `X'WX`: 8 MB.
const MAX_ADDED_ENTRIES: usize = 1 << 20;

/// Two or more blocks, of which the first varies fastest.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Joint {
    blocks: Vec<Member>,
    /// The number of its first combination.
    first: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Member {
    block: usize,
    first_column: usize,
    /// With the reference column.
    width: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Joints {
    joints: Vec<Joint>,
    /// The storage columns that each combination includes. They are numbered across all the joints.
    combinations: Vec<Vec<usize>>,
    /// The blocks that are in no joint. The widest is never in one, since `X'WX` holds only its diagonal.
    pub singles: Vec<usize>,
}

impl Joints {
    /// For the blocks of a design with `size` columns, each with its first column, narrowest first.
    pub fn new(cells: &[(usize, CategoricalBlock)], size: usize) -> Self {
        let mut joints = Self { singles: (0..cells.len()).collect(), ..Self::default() };
        let mut open: Vec<Member> = Vec::new();
        for (block, (first_column, cells)) in cells.iter().enumerate().take(cells.len().saturating_sub(1)) {
            if cells.value.is_some() {
                continue;
            }
            let member = Member { block, first_column: *first_column, width: cells.positions.len() + 1 };
            if count_of(&open) * member.width > MAX_COMBINATIONS {
                joints.join(std::mem::take(&mut open), size);
            }
            open.push(member);
        }
        joints.join(open, size);
        joints
    }

    /// Makes a joint of the blocks, if there are several and there is room.
    fn join(&mut self, blocks: Vec<Member>, size: usize) {
        let first = self.combinations.len();
        let total = first + count_of(&blocks);
        if blocks.len() < 2 || total * (size + total) > MAX_ADDED_ENTRIES {
            return;
        }
        for number in 0..count_of(&blocks) {
            let mut rest = number;
            let mut columns = Vec::with_capacity(blocks.len());
            for member in &blocks {
                columns.push(member.first_column + rest % member.width);
                rest /= member.width;
            }
            self.combinations.push(columns);
        }
        self.singles.retain(|&single| blocks.iter().all(|member| member.block != single));
        self.joints.push(Joint { blocks, first: first as u32 });
    }

    /// The number of combinations in all the joints.
    pub fn combinations(&self) -> usize {
        self.combinations.len()
    }

    /// How many blocks a row is summed under.
    pub fn blocks(&self) -> usize {
        self.joints.len() + self.singles.len()
    }

    /// Finds each row's combination in each joint.
    pub(super) fn combine(&self, cells: &[CategoricalRows], rows: usize, out: &mut Vec<Vec<u32>>) {
        out.resize(self.joints.len(), Vec::new());
        for (joint, numbers) in self.joints.iter().zip(out) {
            numbers.clear();
            numbers.resize(rows, joint.first);
            let mut step = 1;
            for member in &joint.blocks {
                add_place(numbers, &cells[member.block].columns, member.first_column as u32, step);
                step *= member.width as u32;
            }
        }
    }

    /// `out += Z M b`, for rows with these combinations.
    pub(super) fn add_product(&self, rows: &[Vec<u32>], coefficients: &[f64], out: &mut [f64]) {
        let sum_of = |columns: &Vec<usize>| columns.iter().map(|&column| coefficients[column]).sum();
        let by_combination: Vec<f64> = self.combinations.iter().map(sum_of).collect();
        gather_add(&by_combination, rows.iter().map(Vec::as_slice), out);
    }

    /// `sums += M' Z' v`.
    pub(super) fn add_transposed_product(&self, rows: &[Vec<u32>], v: &[f64], sums: &mut [f64]) {
        let mut by_combination = vec![0.0; self.combinations.len()];
        scatter_add(rows.iter().map(Vec::as_slice), v, &mut by_combination);
        for (columns, sum) in self.combinations.iter().zip(by_combination) {
            for &column in columns {
                sums[column] += sum;
            }
        }
    }

    /// The blocks under which the rows are summed in the joined `X'WX`, which has this `pattern`.
    pub(super) fn indicators<'a>(
        &self,
        cells: &'a [CategoricalRows],
        rows: &[Vec<u32>],
        pattern: Pattern,
        room: &'a mut Vec<Vec<u32>>,
    ) -> Vec<Indicators<'a>> {
        let as_stored = |&block: &usize| Indicators::new(&cells[block].columns, cells[block].values());
        let mut blocks: Vec<Indicators> = self.singles.iter().map(as_stored).collect();
        if !self.joints.is_empty() {
            let tail = blocks.split_off(blocks.len() - pattern.layers);
            let first_combination = pattern.head - self.combinations.len();
            room.resize(rows.len() + tail.len(), Vec::new());
            let of_joints = rows.iter().map(|numbers| (&numbers[..], None, first_combination));
            let of_tail = tail.iter().map(|block| (block.columns, block.values, self.combinations.len()));
            for ((columns, values, shift), shifted) in of_joints.chain(of_tail).zip(room) {
                shifted.clear();
                shifted.extend(columns.iter().map(|column| column + shift as u32));
                blocks.push(Indicators::new(shifted, values));
            }
        }
        let first_layer = blocks.len() - pattern.layers;
        for (layer, block) in blocks[first_layer..].iter_mut().enumerate().take(pattern.layers - 1) {
            block.place = Some(pattern.head + layer);
        }
        blocks
    }

    /// `gram += M' joined M`. The columns of `joined` are the head of `gram`, the combinations, and the tail.
    pub(super) fn share_out(&self, joined: &Gram, gram: &mut Gram) {
        let tail = (joined.pattern.head..joined.size()).map(|column| vec![column - self.combinations.len()]);
        let head = (0..gram.pattern.head).map(|column| vec![column]);
        let included: Vec<Vec<usize>> = head.chain(self.combinations.iter().cloned()).chain(tail).collect();
        for (i, of_row) in included.iter().enumerate() {
            for j in joined.pattern.left_of(i) {
                let value = joined.get(i, j);
                if value != 0.0 {
                    for &row in of_row {
                        add_to_row(gram, row, &included[j], value);
                    }
                }
            }
            // On the diagonal, each pair of the included columns counts once.
            for (k, &row) in of_row.iter().enumerate() {
                add_to_row(gram, row, &of_row[..=k], joined.get(i, i));
            }
        }
    }
}

fn count_of(blocks: &[Member]) -> usize {
    blocks.iter().map(|member| member.width).product()
}

fn add_to_row(gram: &mut Gram, row: usize, columns: &[usize], value: f64) {
    for &column in columns {
        let at = gram.index(row.max(column), row.min(column));
        gram.values[at] += value;
    }
}
