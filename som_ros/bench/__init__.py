"""Our speed and memory, beside those of the references."""
