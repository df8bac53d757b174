# UCI Heart Disease (Janosi, Steinbrunn, Pfisterer and Detrano 1988), prepared as in FLamby.
description: Heart disease at four real hospitals, two of them too small for a gap by sex.
data:
  source: heart
  party: hospital
  label: disease
  adverse: 1
  outcome: a diagnosis of heart disease
  sensitive: [sex]
  columns:
    age: number
    sex: [Female, Male]
    cp: [1, 2, 3, 4]
    trestbps: number
    chol: number
    fbs: flag
    restecg: [0, 1, 2]
    thalach: number
    exang: flag
    oldpeak: number
    disease: [0, 1]
rounds: 50
seeds: 5
