"""The papers' pre-processing of each sensor."""
