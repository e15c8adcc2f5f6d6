"""The chosen imagery and result, and what the user does to them."""
