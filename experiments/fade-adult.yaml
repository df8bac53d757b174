# Hong et al., "Federated Adversarial Debiasing for Fair and Transferable Representations", KDD 2021.
description: Income in UCI Adult, held by users who are all women or all men.
data:
  source: adult
  options: {female_users: 10, male_users: 10}
  party: user
  label: income
  favourable: ">50K"
  outcome: an income over $50,000
  sensitive: [sex]
  drop: [sex, fnlwgt]
model: {factory: "fedfair.models.networks:bottleneck", options: {width: 4}}
training: {local_steps: 1, batch_size: 32, learning_rate: 0.2, schedule: cosine, clip_norm: 5}
threshold: 0.5
averaging: gaps
standalone: same
metric: dp_gap
rounds: 1000
measure_every: 25
seeds: 3
explain: {rounds: 1}
strategies: [fedavg, fade, fade-central]
settings:
  fade: &fade {strength: 5, discriminator_rate: 10, momentum: 0.9}
  fade-central: {<<: *fade, strategy: fade, central: true}
sweep:
  fade: {strength: [1, 5]}
accuracy_tolerance: 0.025
