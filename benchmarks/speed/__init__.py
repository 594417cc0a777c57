"""Timings, each as a ratio to a baseline from the same run."""
