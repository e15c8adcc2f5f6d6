"""Training: from labelled imagery to a model file."""
