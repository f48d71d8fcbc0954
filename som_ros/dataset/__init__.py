"""Bags as aligned samples in ordinary files, for users' own training."""
