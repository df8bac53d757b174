"""The Flower ClientApp: all that runs inside a party."""
