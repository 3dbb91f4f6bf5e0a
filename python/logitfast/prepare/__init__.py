"""From a formula and a source to a problem that the core can fit."""
