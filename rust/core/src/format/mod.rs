//! Estimates as plain data, with a module for each version of the model file. docs/model-format.md describes the
//! fields.
//!
//! Only the newest version is written. An older one has structs of its own, which never change, and converts itself to
//! the next version.

pub mod effects;
pub mod format1;
pub mod format2;
mod redaction;
#[cfg(test)]
mod tests;
