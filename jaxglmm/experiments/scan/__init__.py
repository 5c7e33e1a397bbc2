"""A model scored over a grid of link parameters."""
