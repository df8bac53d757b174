"""How statistics get from the parties to the server, and how they are protected on the way.

A run has one of four aggregators. `Open` withholds nothing, and is for simulations. `Suppressed`
has each site withhold its small counts. `SecureSum` lets the server read only totals. `Noised` adds
differential privacy to either of the last two.
"""
