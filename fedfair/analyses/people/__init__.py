"""Who is in each party's rows, and for how long were they followed?

These analyses need no model, only the counts that each party sends before training. Start with
`make_up`. `follow_up` is for runs whose outcome has a time horizon.
"""
