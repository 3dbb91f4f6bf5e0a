//! The exact rank of sparse equations that each say that some variables add up to zero.
//!
//! Arithmetic is modulo a prime, so nothing is rounded. The method is structured Gaussian elimination (LaMacchia and
//! Odlyzko, 1990): an equation with one unknown defines it, and when there is none, an unknown is declared free. That
//! makes no fill. The equations that are left over may still bind the free variables. A random solution shows which
//! do, and only those are reduced.

use std::collections::{BTreeMap, VecDeque};

use crate::Result;
use crate::kernel::inspect::mix;
use crate::workers::Workers;

const BITS: u32 = 61;
/// A Mersenne prime. An equation that does not follow from some others holds by chance once in so many solutions.
const PRIME: u64 = (1 << BITS) - 1;

/// The sum of some residues.
#[inline]
pub fn sum(residues: impl Iterator<Item = u64>) -> u64 {
    residues.fold(0, |sum, residue| sum.wrapping_add(residue) % PRIME)
}

pub fn negative(residue: u64) -> u64 {
    (PRIME - residue) % PRIME
}

fn product(a: u64, b: u64) -> u64 {
    let wide = u128::from(a) * u128::from(b);
    ((wide as u64 & PRIME) + (wide >> BITS) as u64) % PRIME
}

/// `a^(p - 2)`, by Fermat's little theorem.
fn reciprocal(a: u64) -> u64 {
    (0..BITS).rev().fold(1, |power, bit| {
        let square = product(power, power);
        if (PRIME - 2) >> bit & 1 == 1 { product(square, a) } else { square }
    })
}

pub struct Equations {
    pub variables: usize,
    /// The number of different variables in each equation.
    pub width: usize,
    /// Their variables, one equation after another.
    pub members: Vec<u32>,
}

pub struct Solved {
    pub rank: usize,
    /// A random solution. It satisfies another equation only if that follows from these.
    pub solution: Vec<u64>,
}

/// How a variable follows from earlier ones.
enum Definition {
    Free,
    Equation(u32),
    /// Variables with their coefficients.
    Combination(Box<[(u32, u64)]>),
}

/// Variables in an order in which each follows from the earlier ones, or is free.
struct Triangle<'a> {
    equations: &'a Equations,
    order: Vec<(u32, Definition)>,
    /// Each variable's place in the `order`.
    places: Vec<u32>,
    /// The terms that reductions have touched.
    work: usize,
}

const UNPLACED: u32 = u32::MAX;

impl Equations {
    fn count(&self) -> usize {
        self.members.len() / self.width
    }

    fn members_of(&self, equation: u32) -> &[u32] {
        &self.members[equation as usize * self.width..][..self.width]
    }

    /// The equations of all the variables, one variable after another, and where each variable's begin.
    fn by_variable(&self) -> (Vec<u32>, Vec<usize>) {
        let mut starts = vec![0; self.variables + 1];
        for &variable in &self.members {
            starts[variable as usize] += 1;
        }
        for variable in 0..self.variables {
            starts[variable + 1] += starts[variable];
        }
        let mut equations = vec![0; self.members.len()];
        for (equation, members) in (0..).zip(self.members.chunks(self.width)) {
            for &variable in members {
                starts[variable as usize] -= 1;
                equations[starts[variable as usize]] = equation;
            }
        }
        (equations, starts)
    }

    /// The triangle, and the equations that define no variable.
    fn peel(&self) -> (Triangle<'_>, Vec<u32>) {
        let (equations, starts) = self.by_variable();
        let equations_of = |variable: u32| &equations[starts[variable as usize]..starts[variable as usize + 1]];
        let mut order = Vec::new();
        let mut places = vec![UNPLACED; self.variables];
        let mut left_over = Vec::new();
        let mut unknowns = vec![self.width as u32; self.count()];
        let mut with_one = VecDeque::new();
        let mut with_two = Vec::new();
        let mut in_turn = (0..self.count() as u32).flat_map(|equation| std::iter::repeat_n(equation, self.width));
        while let Some(equation) = with_one.pop_front().or_else(|| with_two.pop()).or_else(|| in_turn.next()) {
            if unknowns[equation as usize] == 0 {
                continue;
            }
            let unplaced = self.members_of(equation).iter().filter(|&&member| places[member as usize] == UNPLACED);
            let variable = *unplaced.max_by_key(|&&member| equations_of(member).len()).expect("it has an unknown");
            let is_defined = unknowns[equation as usize] == 1;
            places[variable as usize] = order.len() as u32;
            order.push((variable, if is_defined { Definition::Equation(equation) } else { Definition::Free }));
            for &other in equations_of(variable) {
                unknowns[other as usize] -= 1;
                match unknowns[other as usize] {
                    0 if other != equation => left_over.push(other),
                    1 => with_one.push_back(other),
                    2 => with_two.push(other),
                    _ => {}
                }
            }
        }
        (Triangle { equations: self, order, places, work: 0 }, left_over)
    }

    /// None if the reductions would touch more than `max_work` terms.
    pub fn solve(&self, max_work: usize, workers: &Workers) -> Result<Option<Solved>> {
        let (mut triangle, left_over) = self.peel();
        let mut solution = triangle.random_solution();
        // The solution goes stale as the triangle grows. It is renewed once that has cost as much as renewing does.
        let mut wasted = 0;
        for equation in left_over {
            if sum(self.members_of(equation).iter().map(|&variable| solution[variable as usize])) == 0 {
                continue;
            }
            workers.check()?;
            let earlier_work = triangle.work;
            if !triangle.add(equation) {
                wasted += triangle.work - earlier_work;
            }
            if triangle.work > max_work {
                return Ok(None);
            }
            if wasted > self.variables {
                solution = triangle.random_solution();
                wasted = 0;
            }
        }
        let rank = triangle.order.iter().filter(|(_, definition)| !matches!(definition, Definition::Free)).count();
        Ok(Some(Solved { rank, solution: triangle.random_solution() }))
    }
}

impl Triangle<'_> {
    /// Calls `visit` with each variable and coefficient of the definition at this `place`.
    fn for_each_term(&self, place: u32, mut visit: impl FnMut(u32, u64)) {
        match &self.order[place as usize] {
            (_, Definition::Free) => {}
            (variable, Definition::Equation(equation)) => {
                for &other in self.equations.members_of(*equation).iter().filter(|&other| other != variable) {
                    visit(other, negative(1));
                }
            }
            (_, Definition::Combination(terms)) => {
                for &(other, coefficient) in terms {
                    visit(other, coefficient);
                }
            }
        }
    }

    fn random_solution(&self) -> Vec<u64> {
        let mut values: Vec<u64> = (1..=self.places.len() as u64).map(|draw| mix(mix(draw)) % PRIME).collect();
        for (place, (variable, definition)) in (0..).zip(&self.order) {
            if matches!(definition, Definition::Free) {
                continue;
            }
            let mut value = 0;
            self.for_each_term(place, |other, coefficient| {
                value = (value + product(coefficient, values[other as usize])) % PRIME;
            });
            values[*variable as usize] = value;
        }
        values
    }

    /// Substitutes for the latest variable of an equation until that is a free one, which the equation then defines.
    /// False if nothing is left of it.
    fn add(&mut self, equation: u32) -> bool {
        let members = self.equations.members_of(equation).iter();
        let mut by_place: BTreeMap<u32, u64> = members.map(|&variable| (self.places[variable as usize], 1)).collect();
        while let Some((place, leading)) = by_place.pop_last() {
            if leading == 0 {
                continue;
            }
            if matches!(self.order[place as usize].1, Definition::Free) {
                let factor = negative(reciprocal(leading));
                let earlier = by_place.into_iter().filter(|&(_, coefficient)| coefficient != 0);
                let terms = earlier.map(|(earlier_place, coefficient)| {
                    (self.order[earlier_place as usize].0, product(factor, coefficient))
                });
                self.order[place as usize].1 = Definition::Combination(terms.collect());
                return true;
            }
            let mut terms = 0;
            self.for_each_term(place, |other, coefficient| {
                let total = by_place.entry(self.places[other as usize]).or_default();
                *total = (*total + product(leading, coefficient)) % PRIME;
                terms += 1;
            });
            self.work += terms;
        }
        false
    }
}
