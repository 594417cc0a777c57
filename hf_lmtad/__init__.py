"""Find unusual trips and unusual days in movement data."""
