# UCI Heart Disease (Janosi, Steinbrunn, Pfisterer and Detrano 1988), prepared as in FLamby.
description: Heart disease at four real hospitals, two of them too small for a gap by sex.
data:
  source: heart
  party: hospital
  label: disease
  outcome: a diagnosis of heart disease
  sensitive: [sex]
rounds: 50
seeds: 5
