"""Arrays, codebooks, responses and link metrics."""
