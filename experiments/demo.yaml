description: Synthetic census-like data, with bias against women planted at three parties.
data:
  source: demo
  party: party
  label: high_income
  outcome: a high income
  sensitive: [sex, ethnicity]
rounds: 30
seeds: 5
