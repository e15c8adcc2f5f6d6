"""Installing the engine, and running jobs in its worker processes."""
