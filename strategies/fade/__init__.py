"""Federated adversarial debiasing."""
