"""From the text of a formula to a design: parsing, full-rank coding, and expressions for the core."""
