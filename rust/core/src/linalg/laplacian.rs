//! An approximate Cholesky factor of a graph's Laplacian (Kyng and Sachdeva, 2016; Gao, Kyng and Spielman, 2023).
//!
//! Eliminating a node joins each pair of its neighbours. Here that clique is replaced by a random tree with the same
//! expectation, so the graph never grows. The factor is a good preconditioner however poorly the graph is connected.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::kernel::inspect::mix;
use crate::kernel::lanes::{Lanes, Pivot, substitute};

/// A clique of up to so many nodes has no more edges than the star that it replaces, and is kept whole.
const MAX_EXACT_CLIQUE: usize = 3;

/// A node, and the weight of an edge to it.
pub type Link = (u32, f64);

pub struct Graph {
    /// Links to nodes that have been eliminated are left in place.
    links: Vec<Vec<Link>>,
    degrees: Vec<u32>,
    /// The random numbers drawn so far. They are a fixed sequence.
    draws: u64,
}

impl Graph {
    pub fn new(nodes: usize) -> Self {
        Self { links: vec![Vec::new(); nodes], degrees: vec![0; nodes], draws: 0 }
    }

    fn join(&mut self, a: u32, b: u32, weight: f64) {
        for (from, to) in [(a, b), (b, a)] {
            self.links[from as usize].push((to, weight));
            self.degrees[from as usize] += 1;
        }
    }

    /// Adds what is left of a node with these links once it is eliminated, and returns its weight. The `star` is left
    /// with one link to each neighbour.
    pub fn add_eliminated(&mut self, star: &mut Vec<Link>) -> f64 {
        star.retain(|&(_, weight)| weight >= f64::MIN_POSITIVE);
        star.sort_unstable_by_key(|&(node, _)| node);
        star.dedup_by(|later, first| {
            let is_repeat = later.0 == first.0;
            if is_repeat {
                first.1 += later.1;
            }
            is_repeat
        });
        let total: f64 = star.iter().map(|&(_, weight)| weight).sum();
        if star.len() <= MAX_EXACT_CLIQUE {
            for (k, &(a, weight_a)) in star.iter().enumerate() {
                for &(b, weight_b) in &star[..k] {
                    self.join(a, b, weight_a * (weight_b / total));
                }
            }
            return total;
        }

        // Each neighbour is joined to one of the heavier ones, which is drawn in proportion to its weight.
        star.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
        let mut cumulative = Vec::with_capacity(star.len());
        cumulative.push(star[0].1);
        for (k, &(node, weight)) in star.iter().enumerate().skip(1) {
            let heavier = cumulative[k - 1];
            self.draws += 1;
            let drawn = heavier * (mix(self.draws) as f64 / u64::MAX as f64);
            let chosen = cumulative[..k - 1].partition_point(|&sum| sum < drawn);
            self.join(node, star[chosen].0, weight * (heavier / total));
            cumulative.push(heavier + weight);
        }
        total
    }

    /// Eliminates every node, always one of about the least degree.
    pub fn factor(mut self) -> ApproximateCholesky {
        let mut factor = ApproximateCholesky { pivots: Vec::new(), shares: Vec::new() };
        let mut is_eliminated = vec![false; self.links.len()];
        let mut queue: BinaryHeap<_> = self.degrees.iter().copied().zip(0_u32..).map(Reverse).collect();
        while let Some(Reverse((degree, node))) = queue.pop() {
            if degree < self.degrees[node as usize] {
                queue.push(Reverse((self.degrees[node as usize], node)));
                continue;
            }
            is_eliminated[node as usize] = true;
            let mut star = std::mem::take(&mut self.links[node as usize]);
            star.retain(|&(other, _)| !is_eliminated[other as usize]);
            for &(other, _) in &star {
                self.degrees[other as usize] -= 1;
            }
            let total = self.add_eliminated(&mut star);
            // The last node of a connected part is held at zero, which removes the Laplacian's null vector.
            let reciprocal = if star.is_empty() { 0.0 } else { total.recip() };
            let first = factor.shares.len();
            factor.shares.extend(star.iter().map(|&(other, weight)| (other, weight * reciprocal)));
            factor.pivots.push(Pivot { node: node as usize, reciprocal, shares: first..factor.shares.len() });
        }
        factor
    }
}

/// `L D L'`, by columns in the order of elimination.
pub struct ApproximateCholesky {
    pivots: Vec<Pivot>,
    shares: Vec<Link>,
}

impl ApproximateCholesky {
    pub fn solve(&self, x: &mut [Lanes]) {
        substitute(&self.pivots, &self.shares, x);
    }
}
