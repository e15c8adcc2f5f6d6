"""The model: its network, its file, and its conversion for the CPU.

The network is DPBFN, the dual parallel branch fusion network of Gao and Chen (Applied Sciences,
2023).
"""

from .. import environment  # noqa: F401
