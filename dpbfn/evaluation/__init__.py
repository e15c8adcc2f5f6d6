"""Scores for the road class: by pixel, by length and by route."""
