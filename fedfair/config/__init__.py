"""An audit's settings, and how they are read and checked.

The docstring under each setting is its entry in docs/reference/configuration.md, which `make
reference` writes. A last paragraph that starts with "Default:" is shown there in place of the
field's own default.
"""
