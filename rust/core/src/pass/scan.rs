//! The first look at the rows: how many are used, and which labels they hold. It needs no design.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::{Local, Pass};
use crate::design::Problem;
use crate::kernel::inspect::all_among;
use crate::kernel::padded;
use crate::table::{Column, Dropped, Expr, Frame, Label};
use crate::workers::{self, Merge};
use crate::{Error, Result};

const RUN: usize = 1024;
/// Up to this many numbers are found without coding the column.
const FEW: usize = 32;
/// The search for too many numbers ends once they repeat this often: coding them then takes about 8 bytes a row.
const MAX_REPEATS: usize = 16;
/// That search visits every so many runs first, so that an unusual start does not end it.
const SPREAD: usize = 64;
/// Confirming so many rows costs little more than one, and the next new labels are often among them.
const CONFIRMED_ROWS: usize = 128;

#[derive(Clone, Serialize, Deserialize)]
pub struct Scan {
    /// Each variable, with the most labels that are worth listing.
    pub variables: Vec<(Expr, usize)>,
    /// Columns of text, each with the labels that expressions compare it with.
    pub quoted: Vec<(usize, Vec<String>)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    /// In order. There are at most `most`; `count` says how many were seen, at least.
    pub labels: Vec<Label>,
    pub count: usize,
    most: usize,
}

impl Tally {
    fn new(mut labels: Vec<Label>, count: usize, most: usize) -> Self {
        labels.sort_unstable();
        labels.dedup();
        let count = count.max(labels.len());
        labels.truncate(most);
        Self { labels, count, most }
    }
}

impl Merge for Tally {
    fn merge(&mut self, mut other: Self) {
        if self.labels != other.labels || self.count < other.count {
            other.labels.append(&mut self.labels);
            *self = Self::new(other.labels, self.count.max(other.count), self.most);
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Scanned {
    pub rows: usize,
    pub dropped: Dropped,
    pub tallies: Vec<Tally>,
    pub spellings: Vec<Spellings>,
}

/// The labels of a column that equal a quoted one, but perhaps for letter case and the spaces around them.
#[derive(Default, Serialize, Deserialize)]
pub struct Spellings {
    pub in_any_row: Vec<String>,
    pub in_used_rows: Vec<String>,
}

impl Merge for Spellings {
    fn merge(&mut self, other: Self) {
        for (spellings, more) in
            [(&mut self.in_any_row, other.in_any_row), (&mut self.in_used_rows, other.in_used_rows)]
        {
            spellings.extend(more);
            spellings.sort_unstable();
            spellings.dedup();
        }
    }
}

impl Merge for Scanned {
    fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.dropped.merge(other.dropped);
        for (tally, other) in self.tallies.iter_mut().zip(other.tallies) {
            tally.merge(other);
        }
        for (spellings, other) in self.spellings.iter_mut().zip(other.spellings) {
            spellings.merge(other);
        }
    }
}

impl Pass for Scan {
    type Sums = Scanned;

    fn run(&self, _: &Problem, rows: &Local) -> Result<Scanned> {
        let frame = rows.frame;
        let tally = |(expr, most): &(Expr, usize)| {
            let labelled = matches!(expr.column().map(|j| &frame.columns[j]), Some(Column::Labels(_)));
            if *most <= FEW && !labelled {
                return few_numbers(expr, *most, rows);
            }
            if !labelled && let Some(tally) = too_many_numbers(expr, *most, frame)? {
                return Ok(tally);
            }
            coded(expr, *most, rows)
        };
        let tallies = self.variables.iter().map(tally).collect::<Result<_>>()?;
        let spellings =
            self.quoted.iter().map(|(column, quoted)| spellings(frame, *column, quoted)).collect::<Result<_>>()?;
        Ok(Scanned { rows: frame.used_rows(), dropped: frame.dropped.clone(), tallies, spellings })
    }
}

fn spellings(frame: &Frame, column: usize, quoted: &[String]) -> Result<Spellings> {
    let mut found = Spellings::default();
    let Column::Labels(codes) = &frame.columns[column] else { return Ok(found) };
    let fold = |text: &String| text.trim().to_lowercase();
    let folded: HashSet<String> = quoted.iter().map(fold).collect();
    // By code, the alike labels that no used row has shown yet. Code zero is a missing value.
    let mut sought = vec![None];
    sought.extend(codes.labels.iter().map(|label| match label {
        Label::Text(text) if folded.contains(&fold(text)) => Some(text),
        _ => None,
    }));
    let mut remaining = sought.iter().flatten().count();
    let mut seen = vec![false; sought.len()];
    for (row, &code) in codes.codes.iter().enumerate() {
        if remaining == 0 {
            break;
        }
        let code = code as usize;
        let Some(text) = sought[code] else { continue };
        if !seen[code] {
            seen[code] = true;
            found.in_any_row.push(text.clone());
        }
        if frame.mask.keeps(row) {
            frame.confirm_rows(row..row + 1)?;
            found.in_used_rows.push(text.clone());
            sought[code] = None;
            remaining -= 1;
        }
    }
    Ok(found)
}

fn over_runs<T: Merge>(rows: &Local, task: impl Fn(std::ops::Range<usize>) -> Result<T> + Sync) -> Result<T> {
    let len = rows.frame.rows;
    let task = |runs: std::ops::Range<usize>| task(runs.start * RUN..len.min(runs.end * RUN));
    rows.workers.run(2.0 * len as f64, || workers::reduce(0..len.div_ceil(RUN), (len >> 17).min(64), &task))
}

struct Present(Vec<bool>);

impl Merge for Present {
    fn merge(&mut self, other: Self) {
        for (present, other) in self.0.iter_mut().zip(other.0) {
            *present |= other;
        }
    }
}

fn coded(expr: &Expr, most: usize, rows: &Local) -> Result<Tally> {
    let frame = rows.frame;
    let codes = rows.frame.codes(expr, rows.workers)?;
    let present = if frame.dropped.total() == 0 && !codes.has_missing {
        Present(vec![true; codes.labels.len() + 1])
    } else {
        over_runs(rows, |span| {
            let mut present = vec![false; codes.labels.len() + 1];
            let run = RUN.max(present.len());
            for first in span.clone().step_by(run) {
                for row in first..span.end.min(first + run) {
                    present[codes.codes[row] as usize] |= frame.mask.keeps(row);
                }
                if !codes.has_missing && !present[1..].contains(&false) {
                    break;
                }
            }
            match span.filter(|_| present[0]).find(|&row| codes.codes[row] == 0 && frame.mask.keeps(row)) {
                Some(row) => Err(Error::NotFinite { expr: expr.clone(), row }),
                None => Ok(Present(present)),
            }
        })?
    };
    if frame.has_unscreened_columns() {
        confirm_labels(frame, &codes.codes, &present)?;
    }
    let labels = codes.labels.iter().zip(&present.0[1..]).filter(|pair| *pair.1).map(|pair| pair.0);
    Ok(Tally::new(labels.clone().take(most).cloned().collect(), labels.count(), most))
}

/// Confirms the first used row of each label, so that the labels listed are those that a thorough screen would leave.
fn confirm_labels(frame: &Frame, codes: &[u32], present: &Present) -> Result<()> {
    let mut confirmed = vec![false; present.0.len()];
    let mut remaining = present.0[1..].iter().filter(|&&found| found).count();
    let mut confirmed_until = 0;
    for (row, &code) in codes.iter().enumerate() {
        if remaining == 0 {
            break;
        }
        if !confirmed[code as usize] && frame.mask.keeps(row) {
            if row >= confirmed_until {
                confirmed_until = frame.rows.min(row + CONFIRMED_ROWS);
                frame.confirm_rows(row..confirmed_until)?;
            }
            confirmed[code as usize] = true;
            remaining -= 1;
        }
    }
    Ok(())
}

/// More than `most` different numbers, if runs from all over the frame show so many. Coding a continuous column only to
/// refuse it would take some 130 bytes a row.
fn too_many_numbers(expr: &Expr, most: usize, frame: &Frame) -> Result<Option<Tally>> {
    if frame.rows / MAX_REPEATS <= most / 2 {
        return Ok(None);
    }
    let runs = frame.rows.div_ceil(RUN);
    let mut values = vec![0.0; padded(RUN)];
    let mut first_rows = foldhash::HashMap::default();
    let spread = (0..runs.min(SPREAD)).flat_map(|offset| (offset..runs).step_by(SPREAD));
    for (seen, run) in spread.enumerate() {
        if first_rows.len() * MAX_REPEATS < seen * RUN {
            break;
        }
        let span = run * RUN..frame.rows.min((run + 1) * RUN);
        expr.evaluate(&frame.columns, span.clone(), &mut values);
        for (row, x) in span.zip(&values).filter(|(row, x)| x.is_finite() && frame.mask.keeps(*row)) {
            // Adding zero turns -0 into 0.
            first_rows.entry((x + 0.0).to_bits()).or_insert(row);
        }
        if first_rows.len() > most {
            if frame.has_unscreened_columns() {
                first_rows.values().try_for_each(|&row| frame.confirm_rows(row..row + 1))?;
            }
            let labels = first_rows.keys().map(|&bits| Label::number(f64::from_bits(bits)));
            return Ok(Some(Tally::new(labels.collect(), 0, most)));
        }
    }
    Ok(None)
}

fn few_numbers(expr: &Expr, most: usize, rows: &Local) -> Result<Tally> {
    let Frame { columns, mask, .. } = rows.frame;
    over_runs(rows, |span| {
        let mut found = Vec::new();
        let mut values = vec![0.0; padded(RUN.min(span.len()))];
        for first in span.clone().step_by(RUN) {
            let run = first..span.end.min(first + RUN);
            expr.evaluate(columns, run.clone(), &mut values);
            // A first piece usually shows both labels, and the rest can then be checked by vectors.
            let (early, late) = values[..run.len()].split_at(if found.len() < 2 { run.len().min(16) } else { 0 });
            for (first, values) in [(first, early), (first + early.len(), late)] {
                if found.first().zip(found.last()).is_some_and(|(&a, &b)| all_among(values, a, b)) {
                    continue;
                }
                for (row, &x) in (first..).zip(values) {
                    let new = !found.iter().fold(false, |known, &number| known | (number == x));
                    if new && mask.keeps(row) && found.len() < most {
                        rows.frame.confirm_rows(row..row + 1)?;
                        found.push(
                            x.is_finite().then_some(x).ok_or_else(|| Error::NotFinite { expr: expr.clone(), row })?,
                        );
                    }
                }
            }
        }
        Ok(Tally::new(found.into_iter().map(Label::number).collect(), 0, most))
    })
}
