
data:
  party: site
  label: outcome
  sensitive: [sex]
  columns: {score: number, hours: number, ward: [east, north, west], sex: [f, m], outcome: [0, 1]}
model: {hidden: 2}
explain: {enabled: false}
rounds: 2
seeds: 1
