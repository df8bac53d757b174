description: Synthetic census-like data, 20 parties, three with planted bias against women.
data:
  source: demo
  party: party
  label: high_income
  sensitive: [sex, ethnicity]
rounds: 30
seeds: 5
