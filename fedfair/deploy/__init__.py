"""Real sites, on Flower's own SuperLink and SuperNodes."""
