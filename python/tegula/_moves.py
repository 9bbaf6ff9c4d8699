"""Gathers the public names of the mask, broadcast and layout families."""
