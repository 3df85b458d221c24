"""Published experiments, run again on the public API."""
