"""What the tests of GPUs share: a mock card, and networks and losses to run on it."""
