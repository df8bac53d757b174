# The Cancer Genome Atlas, as FLamby prepares it (Ogier du Terrail et al. 2022).
description: Death within five years of breast cancer, in six regions. Needs FLamby's files.
data:
  source: tcga
  party: region
  label: E
  adverse: 1
  time: T
  horizon: 1826
  outcome: death within five years
  sensitive: [race]
  titles: {age_at_index: age}
rounds: 50
seeds: 5
