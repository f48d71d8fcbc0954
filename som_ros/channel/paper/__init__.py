"""The scatterer paper's model and its benchmarks, as published."""
