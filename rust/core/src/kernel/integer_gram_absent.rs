//! Stands in for `integer_gram.rs` on processors that never have AVX-512.

use super::Columns;
use super::dense::{Target, Weighted};
use crate::Result;

pub const DEPTH: usize = 256;

pub fn serves(_columns: usize) -> bool {
    false
}

pub enum Packed {}

impl Packed {
    pub fn new(_columns: usize) -> Result<Self> {
        unreachable!("no number of columns is served")
    }

    pub fn add_gram(&mut self, _: &Columns, _: &Weighted, _: &mut [f64], _: Target) {
        match *self {}
    }
}
