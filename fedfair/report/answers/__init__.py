"""The words for each answer that `analyses/answers` has decided."""
