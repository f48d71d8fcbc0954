"""The `som` command."""
