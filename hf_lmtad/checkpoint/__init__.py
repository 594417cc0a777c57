"""A trained detector on disk and on the Hub."""
