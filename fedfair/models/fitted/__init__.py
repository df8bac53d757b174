"""Models that were fitted elsewhere, each kind with what it says of its inputs and outputs."""
