//! Estimates as plain data, with a module for each version of the model file. docs/model-format.md describes the
//! fields.
//!
//! Each version has structs of its own, which never change. Only the newest is written, and an older one converts itself
//! to the next.

pub mod effects;
pub mod format1;
pub mod format2;
mod redaction;
#[cfg(test)]
mod tests;
