"""One question a file: what a party measures, and the tables made of it."""
