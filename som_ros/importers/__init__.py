"""Other people's recordings, turned into bags."""
