//! Each row's quadratic form `x' M x` in the working columns.

use super::{Block, Combination, Problem};
use crate::Result;
use crate::kernel::dense::add_products;
use crate::kernel::quadratic::quadratic_form;
use crate::linalg::{SelectedInverse, Square};

/// The entries of a symmetric matrix that a row can meet, as in [`SelectedInverse`].
#[derive(Clone, Copy)]
pub struct Entries<'a> {
    head: usize,
    leading: &'a [f64],
    tail: &'a [f64],
}

impl<'a> From<&'a Square> for Entries<'a> {
    fn from(matrix: &'a Square) -> Self {
        Self { head: matrix.size, leading: &matrix.values, tail: &[] }
    }
}

impl<'a> From<&'a SelectedInverse> for Entries<'a> {
    fn from(inverse: &'a SelectedInverse) -> Self {
        Self { head: inverse.head, leading: &inverse.leading, tail: &inverse.tail }
    }
}

impl Entries<'_> {
    fn size(&self) -> usize {
        self.head + self.tail.len()
    }

    #[inline]
    fn leading(&self, i: usize) -> &[f64] {
        &self.leading[i * self.head..][..self.head]
    }

    /// Two columns beyond the head must be the same one.
    #[inline]
    fn get(&self, i: usize, j: usize) -> f64 {
        if j < self.head {
            self.leading(i)[j]
        } else if i < self.head {
            self.leading(j)[i]
        } else {
            self.tail[i - self.head]
        }
    }
}

/// A symmetric matrix over the columns, laid out for a pass.
pub struct Form<'a> {
    matrix: Entries<'a>,
    /// One for each column, or zero if its column is replaced.
    live: Vec<f64>,
    /// The part for the dense columns, as the kernel takes it.
    dense: Vec<f64>,
    /// Twice the row of each replaced column, but once where it meets another.
    replaced: Vec<Combination>,
}

impl<'a> Form<'a> {
    pub fn new(matrix: impl Into<Entries<'a>>, Problem { design, basis, .. }: &Problem) -> Self {
        let matrix = matrix.into();
        let mut live = vec![1.0; matrix.size()];
        let width = design.dense.len();
        for (column, _) in &basis.replaced {
            live[*column] = 0.0;
        }
        let entry = |i: usize, j: usize| matrix.get(i, j) * live[i] * live[j] * if i == j { 0.5 } else { 1.0 };
        let dense = (0..width).flat_map(|i| (0..width).map(move |j| entry(i, j))).collect();
        let doubled = |(column, _): &(usize, _)| {
            let entries: Vec<f64> = (0..matrix.size()).map(|j| matrix.get(*column, j)).collect();
            let mut row = basis.combination(&entries);
            for m in &mut row.centred {
                *m *= 2.0;
            }
            row
        };
        Self { matrix, dense, live, replaced: basis.replaced.iter().map(doubled).collect() }
    }
}

impl Block<'_> {
    /// [`Self::linear_predictor`] and, in the same reading of the dense columns, each row's form.
    pub fn predictor_and_form(&self, b: &Combination, eta: &mut [f64], form: &Form, out: &mut [f64]) -> Result<()> {
        eta.fill(0.0);
        let Problem { design, basis, .. } = self.problem();
        let ones = design.has_intercept() && design.constant.start == 0 && basis.centre[0] == 0.0;
        quadratic_form(&self.dense, ones, &form.dense, &b.centred, out, eta);
        if self.dense.width() < form.matrix.size() {
            self.add_entry_forms(form, out);
        }
        for (k, row) in form.replaced.iter().enumerate() {
            let mut partial = vec![0.0; out.len()];
            self.product(row, &mut partial);
            add_products(out, &partial, self.replaced.column(k));
        }
        self.add_to_predictor(b, eta);
        self.check_through(eta)
    }

    /// The terms that have a cell or a sparse column.
    fn add_entry_forms(&self, Form { matrix, live, .. }: &Form, out: &mut [f64]) {
        let mut row = Vec::with_capacity(self.dense.width());
        for (i, out) in out[..self.len].iter_mut().enumerate() {
            row.clear();
            row.extend((0..self.dense.width()).map(|j| 2.0 * live[j] * self.dense.centred(j, i)));
            self.for_each_entry(i, |column, x| {
                let mut sum = row.iter().zip(matrix.leading(column)).map(|(x, m)| x * m).sum::<f64>();
                self.for_each_entry(i, |other, y| sum += matrix.get(column, other) * live[other] * y);
                *out += x * live[column] * sum;
            });
        }
    }
}
