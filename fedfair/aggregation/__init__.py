"""How statistics get from the parties to the server. A run has one of four aggregators."""
