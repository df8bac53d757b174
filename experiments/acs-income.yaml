# The protocol of Chang and Shokri, "Bias Propagation in Federated Learning", ICLR 2023.
description: Income in the 2018 US census survey (ACS), 50 states and Puerto Rico.
data:
  source: acs
  party: ST
  label: label
  favourable: 1
  outcome: an income over $50,000
  sensitive: [SEX, RAC1P]
  scaling: per-party
split: {train: 1, test: 2, validation: 2, max_rows: 5000}
groups: {min_rows: 1, min_share: 0.01}
model: {hidden: 32}
training: {local_epochs: 1, batch_size: 32, learning_rate: 0.1, clip_norm: 1}
threshold: 0.5
averaging: gaps
standalone: same
metric: dp_gap
strategies: [fedavg]
rounds: 200
seeds: 5
