"""Private helpers that know nothing about genes."""
