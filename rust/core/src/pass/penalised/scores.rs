//! The log-likelihood and its gradient for a whole matrix of coefficients, which makes the work a matrix product.

use serde::{Deserialize, Serialize};

use super::multinomial::{Softmax, pairs};
use super::{Response, Split, TrainingSet};
use crate::Result;
use crate::design::{Block, GramSums, Problem};
use crate::kernel::gram::Precision;
use crate::kernel::margins::greatest_ratio;
use crate::kernel::matrix::SIDE_BY_SIDE;
use crate::kernel::{Panel, zeros};
use crate::pass::{Local, Pass, Plan};
use crate::workers::Merge;

#[derive(Serialize, Deserialize)]
pub struct BatchScores {
    pub batches: Vec<Batch>,
}

/// The queries about one training set.
#[derive(Default, Serialize, Deserialize)]
pub struct Batch {
    pub set: TrainingSet,
    /// Vectors of coefficients, one after another: first the references, and then one for each query.
    pub coefficients: Vec<f64>,
    /// For each reference, whether to sum `X'WX` there.
    pub references: Vec<bool>,
    pub queries: Vec<Query>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Query {
    /// The reference whose weights this query's are compared with.
    pub reference: usize,
}

#[derive(Serialize, Deserialize)]
pub struct BatchSums {
    /// For each reference that asked for them, `X'WX` and the sum of `W`. A multinomial model has a matrix for each of
    /// its [`pairs`] of levels.
    pub hessians: Vec<Option<(Vec<GramSums>, f64)>>,
    pub queries: Vec<QuerySums>,
    /// Each query's gradient, one after another.
    pub scores: Vec<f64>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct QuerySums {
    pub log_likelihood: f64,
    pub held_log_likelihood: f64,
    /// The sum of the rows' information.
    pub weight: f64,
    /// The greatest factor by which a row's information is below that at the reference. The reference's Hessian,
    /// divided by this, is a lower bound on the query's.
    pub greatest_fall: f64,
}

impl Merge for QuerySums {
    fn merge(&mut self, other: Self) {
        self.log_likelihood += other.log_likelihood;
        self.held_log_likelihood += other.held_log_likelihood;
        self.weight += other.weight;
        self.greatest_fall = self.greatest_fall.max(other.greatest_fall);
    }
}

impl Merge for Vec<BatchSums> {
    fn merge(&mut self, other: Self) {
        for (batch, more) in self.iter_mut().zip(other) {
            for (hessian, more) in batch.hessians.iter_mut().flatten().zip(more.hessians.into_iter().flatten()) {
                for (gram, more) in hessian.0.iter_mut().zip(more.0) {
                    gram.merge(more);
                }
                hessian.1 += more.1;
            }
            for (query, more) in batch.queries.iter_mut().zip(more.queries) {
                query.merge(more);
            }
            batch.scores.merge(more.scores);
        }
    }
}

/// A task's vectors over the rows of a block.
struct Room {
    eta: Panel,
    scores: Panel,
    reference_weights: Panel,
}

impl Batch {
    /// The matrices that make up a Hessian.
    fn grams(&self) -> usize {
        self.set.response.map_or(1, |response| pairs(response.levels).count())
    }

    fn zero(&self, problem: &Problem) -> Result<BatchSums> {
        let grams = || (0..self.grams()).map(|_| GramSums::zeros(problem, Precision::Exact)).collect::<Result<_>>();
        let hessian = |&wanted: &bool| wanted.then(|| Ok((grams()?, 0.0))).transpose();
        Ok(BatchSums {
            hessians: self.references.iter().map(hessian).collect::<Result<_>>()?,
            queries: vec![QuerySums::default(); self.queries.len()],
            scores: zeros(self.queries.len() * self.set.equations() * problem.design.size())?,
        })
    }

    fn add_multinomial(
        &self,
        block: &mut Block,
        split: &Split,
        response: Response,
        sums: &mut BatchSums,
    ) -> Result<()> {
        let len = response.levels * block.problem().design.size();
        let mut vectors = self.coefficients.chunks(len);
        let mut references = Vec::with_capacity(self.references.len());
        for (hessian, coefficients) in sums.hessians.iter_mut().zip(&mut vectors) {
            let reference = Softmax::new(block, split, response, coefficients)?;
            if let Some((grams, total)) = hessian {
                reference.add_grams(block, grams)?;
                *total += reference.sums.weight;
            }
            references.push(reference);
        }
        for (index, (coefficients, scores)) in vectors.zip(sums.scores.chunks_mut(len)).enumerate() {
            let here = Softmax::new(block, split, response, coefficients)?;
            here.add_scores(block, scores);
            let greatest_fall = here.greatest_fall(&references[self.queries[index].reference]);
            sums.queries[index].merge(QuerySums { greatest_fall, ..here.sums });
        }
        Ok(())
    }

    fn add_binary(
        &self,
        block: &mut Block,
        split: &mut Split,
        room: &mut Room,
        weight: &mut [f64],
        sums: &mut BatchSums,
    ) -> Result<()> {
        let size = block.problem().design.size();
        let (references, queries) = self.coefficients.split_at(self.references.len() * size);
        for (group, coefficients) in references.chunks(SIDE_BY_SIDE * size).enumerate() {
            block.linear_predictors(coefficients, &mut room.eta);
            for k in 0..coefficients.len() / size {
                let index = group * SIDE_BY_SIDE + k;
                let score = room.scores.column_mut(0);
                let weight = room.reference_weights.column_mut(index);
                let totals = split.derivatives(block, room.eta.column(k), score, weight);
                if let Some((grams, total)) = &mut sums.hessians[index] {
                    block.add_gram(weight, &mut grams[0], score, &mut vec![0.0; size])?;
                    *total += totals.weight;
                }
            }
        }
        let groups = queries.chunks(SIDE_BY_SIDE * size).zip(sums.scores.chunks_mut(SIDE_BY_SIDE * size));
        for (group, (coefficients, scores)) in groups.enumerate() {
            block.linear_predictors(coefficients, &mut room.eta);
            for k in 0..coefficients.len() / size {
                let index = group * SIDE_BY_SIDE + k;
                let eta = room.eta.column(k);
                let totals = split.derivatives(block, eta, room.scores.column_mut(k), weight);
                sums.queries[index].merge(QuerySums {
                    log_likelihood: totals.log_likelihood,
                    held_log_likelihood: split.held_log_likelihood(block.problem().link, eta),
                    weight: totals.weight,
                    greatest_fall: greatest_ratio(room.reference_weights.column(self.queries[index].reference), weight),
                });
            }
            block.add_transposed_products(&room.scores, scores);
        }
        Ok(())
    }
}

/// A task's sums, with the room that it keeps from block to block.
struct Task {
    sums: Vec<BatchSums>,
    room: Option<(usize, Room)>,
}

impl Merge for Task {
    fn merge(&mut self, other: Self) {
        self.sums.merge(other.sums);
    }
}

impl BatchScores {
    fn plan(&self, problem: &Problem, rows: &Local) -> Plan {
        let design = &problem.design;
        let (score_cycles, gram_cycles) = rows.cycles(problem);
        let vectors = self.batches.iter().map(|batch| batch.coefficients.len()).sum::<usize>() / design.size();
        let grams = |batch: &Batch| batch.grams() * batch.references.iter().filter(|&&wanted| wanted).count();
        let hessians: usize = self.batches.iter().map(grams).sum();
        Plan {
            gram: hessians > 0 && design.sparse > 0,
            cycles: vectors as f64 * score_cycles / 2.0 + hessians as f64 * gram_cycles,
            sums: design.size() * (vectors + hessians * design.pattern().head),
            ..Plan::default()
        }
    }

    fn room(&self, capacity: usize) -> Result<Room> {
        let references = self.batches.iter().map(|batch| batch.references.len()).max().unwrap_or(0);
        Ok(Room {
            eta: Panel::new(capacity, SIDE_BY_SIDE)?,
            scores: Panel::new(capacity, SIDE_BY_SIDE)?,
            reference_weights: Panel::new(capacity, references)?,
        })
    }
}

impl Pass for BatchScores {
    type Sums = Vec<BatchSums>;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Self::Sums> {
        let zero = || {
            let sums = self.batches.iter().map(|batch| batch.zero(problem)).collect::<Result<_>>()?;
            Ok(Task { sums, room: None })
        };
        let task = rows.fold(problem, self.plan(problem, rows), zero, |block, [weight, ..], task| {
            let (capacity, mut room) = match task.room.take() {
                Some((capacity, room)) if capacity >= block.len => (capacity, room),
                _ => (block.span.len(), self.room(block.span.len())?),
            };
            for panel in [&mut room.eta, &mut room.scores, &mut room.reference_weights] {
                panel.resize(block.len);
            }
            let mut split = Split::default();
            for (batch, sums) in self.batches.iter().zip(&mut task.sums) {
                split.divide(block, batch.set);
                match batch.set.response {
                    None => batch.add_binary(block, &mut split, &mut room, weight, sums)?,
                    Some(response) => batch.add_multinomial(block, &split, response, sums)?,
                }
            }
            task.room = Some((capacity, room));
            Ok(())
        })?;
        Ok(task.sums)
    }
}
