"""Rare-class detectors for tables."""
