"""What did joining the federation change, compared with the baseline?

Two questions are kept apart, since a wider gap is not by itself a harm. Start with `verdicts`,
which says whether each gap widened or narrowed, and `served`, which says whether any subgroup is
worse served.

`service` and `subgroups` hold the arithmetic behind `served`, and `updates` applies it to a local
update. `cuts` and `within` check a verdict at other thresholds and within parties. `shortfalls`
says why a party has no verdict. `noisy_counts` is for runs under a privacy budget.
"""
