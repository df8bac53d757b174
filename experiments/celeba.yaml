# The protocol of Chang and Shokri, "Bias Propagation in Federated Learning", ICLR 2023.
# The paper gives neither the number of parties nor the images' size.
description: Whether a celebrity's photograph is labelled young (CelebA).
data:
  source: celeba
  options: {partition: iid, parties: 10, size: 64}
  party: party
  label: Young
  outcome: being labelled young
  sensitive: [Male]
split: {train: 6, test: 2, validation: 2}
model: {factory: "fedfair.models.networks:cnn"}
training: {local_epochs: 1, batch_size: 128, learning_rate: 0.1}
threshold: 0.5
averaging: gaps
standalone: same
metric: dp_gap
strategies: [fedavg]
rounds: 500
measure_every: 10
seeds: 5
