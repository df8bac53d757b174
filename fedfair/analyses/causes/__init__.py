"""Where does a gap come from: whose records, whose updates, and which inputs?"""
