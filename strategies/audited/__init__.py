"""The server's half of an audit inside a user's own Flower app."""
