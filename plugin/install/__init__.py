"""The engine's installer."""
