"""The models, and the code that trains, scores and explains them.

Everywhere in fedfair, a model is one flat float32 array of weights, and `layout` says where each
tensor lies in it. Start with `base`, which defines what a `Backend` does with such an array.

- `backends`: the implementations, which are compiled code for the built-in models, and PyTorch.
- `mlp`, `networks` and `frozen`: the built-in networks.
- `fitted`: models that were trained elsewhere, such as an XGBoost file.
- `integrated_gradients`, `captum_gradients` and `first_layer`: which inputs a model relies on.
- `clipping` and `row_by_row`: training and scoring under a privacy budget.
- `regression`: logistic regression with standard errors, for tests and local updates.

A row's margin is the log-odds of the outcome. If the label has more than two classes, it is the
true class's logit less the highest other one, so that a margin above 0 means a right answer.
"""
