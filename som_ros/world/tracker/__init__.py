"""One multi-target tracker for every road user and every sensor. docs/tracker.md describes it."""
