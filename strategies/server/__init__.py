"""The ServerApp and its round loop."""
