"""Live points -> running scores and alerts."""
