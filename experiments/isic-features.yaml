# Not the paper's protocol, but what a CPU can run: a linear model on frozen DINOv2 features.
description: Skin lesions (ISIC 2019) from frozen features of their images, one party per centre.
data:
  source: isic
  options: {size: 98, backbone: dinov2-small}
  party: centre
  label: diagnosis
  sensitive: [sex]
  unit: lesion_id
  min_party_rows: 1200
model: {kind: logistic}
training: {learning_rate: 0.01, class_weights: balanced}
rounds: 30
seeds: 5
