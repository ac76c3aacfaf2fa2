"""Which likelihood describes the values best, by PyMC and ArviZ."""
