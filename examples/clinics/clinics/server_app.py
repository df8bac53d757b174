"""An ordinary ServerApp, whose strategy is wrapped."""

import numpy as np
from flwr.app import ArrayRecord, Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from clinics.task import INPUTS
from fedfair.flower import Audited

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    strategy = FedAvg(fraction_evaluate=0, min_available_nodes=4, min_train_nodes=4)
    audited = Audited(strategy, out=str(context.run_config["out"]))
    first = ArrayRecord([np.zeros(len(INPUTS)), np.zeros(1)])
    audited.start(grid, first, num_rounds=int(context.run_config["rounds"]))
