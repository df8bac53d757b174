"""Running an audit at real sites, each on its own machine.

A coordinator runs Flower's server, the SuperLink, and each site runs a node that connects to it.
The code that only a site runs is in `at_site`. The commands are in `fedfair.cli.deploy`.
"""
