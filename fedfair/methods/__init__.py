"""The bases that a strategy and its two party-side parts subclass."""
