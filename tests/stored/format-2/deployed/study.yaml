
data:
  party: site
  label: outcome
  sensitive: [sex]
  columns: {score: number, ward: [east, north, west], sex: [f, m], outcome: [0, 1]}
model: {kind: logistic}
explain: {enabled: false}
rounds: 2
seeds: 1
final: true
privacy: {epsilon: 50}
