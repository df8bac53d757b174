"""The base classes of a federated method: its strategy, local rule and post-processor."""
