"""Tables in, each party's encoded rows out."""
