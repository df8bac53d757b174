"""What is done with a finished run's models: predicting, and evaluating on new rows."""
