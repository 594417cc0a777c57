"""Live points -> running scores and alerts, over cached keys and values."""
