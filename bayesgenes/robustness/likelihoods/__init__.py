"""Which likelihood describes the values best, by PyMC and ArviZ."""

from bayesgenes._helpers.caches import writable_home

with writable_home():
    import pymc  # noqa: F401
