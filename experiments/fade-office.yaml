# Hong et al., "Federated Adversarial Debiasing for Fair and Transferable Representations", KDD 2021.
description: Photographs of objects, from one labelled domain to three parties of another.
data:
  source: office
  options: {backbone: resnet18.a1_in1k, size: 128, targets: 3, by_class: false}
  party: party
  label: class
  sensitive: [domain]
split: {train: 0.55, test: 0.33, validation: 0.12}
model: {factory: "fedfair.models.networks:projection"}
training: {local_steps: 1, batch_size: 32, learning_rate: 0.1, schedule: cosine, clip_norm: 5}
threshold: 0.5
averaging: gaps
standalone: same
metric: accuracy_gap
rounds: 700
measure_every: 50
seeds: 3
strategies: [source-only, fade-dann, fade-cdan, fade-central]
settings:
  source-only: {strategy: fedavg}
  fade-dann: &fade
    {strategy: fade, strength: 0.3, weighting: groups, pretraining_rounds: 200, momentum: 0.9}
  fade-cdan: {<<: *fade, condition: predictions}
  fade-central: {<<: *fade, condition: predictions, central: true}
