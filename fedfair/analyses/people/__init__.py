"""Who is in each party's rows, and for how long were they followed?"""
