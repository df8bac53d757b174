data:
  path: people.csv
  party: site
  label: outcome
  sensitive: [sex]
  columns: {score: number, ward: [east, north, west], sex: [f, m], outcome: [0, 1]}
model: {hidden: 2}
explain: {enabled: false}
strategies: [ditto, fade]
settings: {fade: {hidden: 2}}
silos: true
rounds: 3
seeds: 1
