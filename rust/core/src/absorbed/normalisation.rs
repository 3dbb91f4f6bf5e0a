//! The freedom that the effects have, which lowers their rank and must be fixed before they are reported.
//!
//! A constant can pass between two effects in each part of the data that they connect. That is all the freedom that two
//! effects have. Three or more may have some that no pair shows: [`super::redundancy`] counts that, and it is
//! left where the solver put it.

use super::dropping::{Connected, Overlap};
use crate::design::Effects;

/// An effect that is zero at its first level in each part, and the effect that takes up those constants.
pub struct Anchor<'a> {
    zeroed: usize,
    taker: usize,
    connected: &'a Connected,
    /// How many parts have rows.
    pub parts: usize,
    /// How many levels of the zeroed effect have rows.
    levels: usize,
}

impl Anchor<'_> {
    /// The zeroed effect, if the taker contains it. One level is no effect to be contained: it is the constant, which
    /// stays with the first.
    pub fn contained(&self) -> Option<usize> {
        (self.parts == self.levels && self.parts > 1).then_some(self.zeroed)
    }
}

/// One for each effect but one, in the order in which they apply.
///
/// An effect that another contains, as `region:year` does `year`, passes wholly to that. Each of the others, from the
/// last in the formula to the second, passes to the earlier one that splits it into most parts.
pub fn anchors<'a>(effects: &Effects, overlap: &'a Overlap) -> Vec<Anchor<'a>> {
    let kept_levels = overlap.count_levels(effects);
    let place = |effect: usize| effects.0[effect].place;
    let mut candidates = Vec::new();
    for connected in &overlap.connected {
        let [first, second] = connected.pair;
        let parts = overlap.count_parts(connected, effects);
        candidates.push(Anchor { zeroed: first, taker: second, connected, parts, levels: kept_levels[first] });
        candidates.push(Anchor { zeroed: second, taker: first, connected, parts, levels: kept_levels[second] });
    }
    candidates.sort_by_key(|anchor| std::cmp::Reverse((place(anchor.zeroed), anchor.parts)));

    let mut anchors: Vec<Anchor> = Vec::new();
    let mut is_zeroed = vec![false; effects.count()];
    let (contained, others): (Vec<_>, Vec<_>) = candidates.into_iter().partition(|anchor| anchor.contained().is_some());
    let backwards = others.into_iter().filter(|anchor| place(anchor.taker) < place(anchor.zeroed));
    for anchor in contained.into_iter().chain(backwards) {
        if !is_zeroed[anchor.zeroed] && !is_zeroed[anchor.taker] {
            is_zeroed[anchor.zeroed] = true;
            anchors.push(anchor);
        }
    }
    anchors
}

/// Applies the `anchors`, and sets the dropped levels to NaN.
pub fn normalise(values: &mut [f64], effects: &Effects, overlap: &Overlap, anchors: &[Anchor]) {
    for (value, _) in values.iter_mut().zip(&overlap.is_kept).filter(|(_, is_kept)| !**is_kept) {
        *value = f64::NAN;
    }
    for anchor in anchors {
        let parts = &anchor.connected.parts;
        let zeroed = effects.0[anchor.zeroed].levels();
        let mut shifts = vec![0.0; values.len()];
        for level in zeroed.clone().rev().filter(|&level| overlap.is_kept[level]) {
            shifts[parts[level] as usize] = values[level];
        }
        for level in zeroed {
            values[level] -= shifts[parts[level] as usize];
        }
        for level in effects.0[anchor.taker].levels() {
            values[level] += shifts[parts[level] as usize];
        }
    }
}
