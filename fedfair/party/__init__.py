"""What happens inside one party: splitting its rows, training on them and finding thresholds."""
