"""The recipe of the bundled model. `scripts.make_model` runs it."""
