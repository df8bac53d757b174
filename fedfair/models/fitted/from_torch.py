"""A PyTorch module, which ends with its logits, a sigmoid or a softmax."""

from typing import Any

import pandas as pd

from fedfair.models.fitted.model import FittedModel, Outputs, are_shares, as_matrix

BATCH = 8192


def read_module(module: Any, torch: Any) -> FittedModel:
    """Wrap a module. It is run in evaluation mode, and then put back in the mode that it had."""
    like = next(module.parameters(), torch.zeros(0))

    def run(rows: pd.DataFrame) -> Outputs:
        modes = {layer: layer.training for layer in module.modules()}
        try:
            with torch.no_grad():
                batches = torch.tensor(as_matrix(rows)).to(like).split(BATCH)
                said = torch.cat(list(map(module.eval(), batches))).double().cpu().numpy()
        finally:
            for layer, training in modes.items():
                layer.training = training
        if (scores := said.reshape(len(rows), -1)).shape[1] == 1:
            return Outputs(scores, None, "probability" if are_shares(scores) else "log-odds")
        # A sigmoid for each class gives shares that need not add up, and so only ranks.
        return Outputs.of_classes(scores, None, "points" if are_shares(scores) else "log-odds")

    first = next((each for each in module.modules() if isinstance(each, torch.nn.Linear)), None)
    return FittedModel(run, width=first.in_features if first else -1)
