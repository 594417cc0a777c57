"""Trajectories -> steps of token ids. `fields` says what a token can describe, `steps` how tokens are laid out."""
