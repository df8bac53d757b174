"""Lets `python -m fedfair` run the `fedfair` command."""

from fedfair.cli.main import main

main()
