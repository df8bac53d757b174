"""Reads models that were fitted elsewhere, so that they can be audited without training.

Start with `model.FittedModel`, the one form to which every kind is converted, and then `opening`,
which tells the kinds apart. Each `from_` module converts one kind.
"""
