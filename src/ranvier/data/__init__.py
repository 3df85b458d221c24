"""From files and names to arrays."""
