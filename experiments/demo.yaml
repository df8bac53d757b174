description: Synthetic census-like data, with bias against women planted at three parties.
data:
  source: demo
  party: party
  label: high_income
  favourable: 1
  outcome: a high income
  sensitive: [sex, ethnicity]
  columns:
    age: number
    hours: number
    education: [bachelor, college, postgraduate, school]
    sector: [care, public, retail, technology, trades]
    sex: [female, male]
    ethnicity: [A, B, C]
    high_income: [0, 1]
rounds: 30
seeds: 5
