"""How well does each model do, for everyone and for each group, and how sure is that?"""
