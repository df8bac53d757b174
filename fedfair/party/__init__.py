"""A party as methods and analyses see it from inside: its rows, and training on them."""
