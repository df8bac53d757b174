"""A model as one flat array, and the two backends that train it."""
