"""What only a real site does."""
