"""MMFF-Net and its benchmarks, as published."""
