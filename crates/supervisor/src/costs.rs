//! What runs have cost.
