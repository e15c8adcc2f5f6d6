"""Sets found roads against a user's road layer: what it lacks, and what of it was not seen."""
