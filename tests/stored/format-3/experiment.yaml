data: {path: people.csv, party: site, label: outcome, sensitive: [sex]}
model: {hidden: 2}
training: {learning_rate: 0.5}
explain: {rows: 30, rounds: 1, factors: [0.1, 1]}
strategies: [scaffold, local-update, no-harm]
rounds: 3
seeds: 1
