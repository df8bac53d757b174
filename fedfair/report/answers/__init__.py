"""The words for each answer that `fedfair.answers` has decided."""
