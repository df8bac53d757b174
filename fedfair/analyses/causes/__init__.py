"""Where does a gap come from: whose records, whose updates, and which inputs?

Start with `sources`, which tests whether one party's records of a group differ from the other
parties'. It uses `skews` and `missing_cells`. `influence` measures how each party's updates move
each gap, and `correlations` relates that to the party's own gap. `attribution` says which inputs
carry a gap, and `scaling` and `shrinking` try weakening the model's use of an attribute.
"""
