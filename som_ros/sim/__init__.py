"""Ray-traced recordings. Needs the `sim` extra."""
