"""From a mask to a road network, and what is done with one: tracing, reviewing, comparing."""
