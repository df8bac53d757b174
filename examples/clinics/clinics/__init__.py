"""Logistic regression across made-up clinics."""
