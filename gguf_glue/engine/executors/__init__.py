"""Run the engine's calls on this machine or on a Ray cluster, behind one `Executor` protocol."""
