"""DeepSense 6G: measured sweeps, GPS and boxes."""
