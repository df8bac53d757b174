# Appendix D of Chang and Shokri, "Bias Propagation in Federated Learning", ICLR 2023.
# The paper gives the parties, the split and the network, but not the training settings.
description: The diagnosis of a skin lesion from its image (ISIC 2019), one party per centre.
data:
  source: isic
  options: {size: 200}
  party: centre
  label: diagnosis
  sensitive: [sex]
  unit: lesion_id
  min_party_rows: 1900
split: {train: 1500, test: 400, validation: 0, max_rows: 1900}
model:
  factory: "fedfair.models.networks:pretrained"
  options: {name: efficientnet_b0.ra_in1k}
training: {local_epochs: 1, batch_size: 32, learning_rate: 0.1, class_weights: balanced}
threshold: 0.5
averaging: gaps
standalone: same
metric: accuracy_gap
strategies: [fedavg]
rounds: 20
seeds: 4
