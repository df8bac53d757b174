"""The Flower ServerApp: the strategies, influence and the round loop."""
