# Hong et al., "Federated Adversarial Debiasing for Fair and Transferable Representations", KDD 2021.
description: Digits, from one labelled party (USPS) to three without labels (MNIST).
data:
  source: digits
  options: {targets: 3, by_class: false}
  party: party
  label: digit
  sensitive: [domain]
split: {train: 0.7, test: 0.2, validation: 0.1}
model: {factory: "fedfair.models.networks:digits"}
training: {local_steps: 1, batch_size: 64, learning_rate: 0.1, schedule: cosine, clip_norm: 5}
threshold: 0.5
averaging: gaps
standalone: same
metric: accuracy_gap
rounds: 1600
measure_every: 100
seeds: 3
strategies: [source-only, fade-dann, fade-cdan, fade-central]
settings:
  source-only: {strategy: fedavg}
  fade-dann: &fade
    {strategy: fade, strength: 0.3, weighting: groups, pretraining_rounds: 600, momentum: 0.9}
  fade-cdan: {<<: *fade, condition: predictions}
  fade-central: {<<: *fade, condition: predictions, central: true}
