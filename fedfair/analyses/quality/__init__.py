"""How well does each model do, for everyone and for each group, and how sure is that?

Start with `model_comparison`, which defines what a party sends about a model and its baseline, and
then read `estimates`, which pools those into the main tables. `scores` and `performance` do the
same for one seed at a time. `comparison` sets the models side by side, and `curves` and `risks`
hold the data for charts. `withheld` and `crowded_scores` deal with what real sites leave out.
"""
