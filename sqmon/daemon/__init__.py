"""Threads, scheduling under load, signals and reload."""
