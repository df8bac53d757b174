"""The tables that a page shows, as text cells. A run's CSV tables come from the analyses."""
