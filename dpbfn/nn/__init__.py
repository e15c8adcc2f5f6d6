"""DPBFN, the dual parallel branch fusion network of Gao and Chen (Applied Sciences, 2023)."""
