"""The Flower grids that a simulation can run on."""
