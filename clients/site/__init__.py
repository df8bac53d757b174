"""What only a real site does: check each request, mask its answer, and keep its own records."""
