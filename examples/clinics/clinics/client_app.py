"""An ordinary ClientApp, and then what the audit adds."""

import pandas as pd
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from clinics.task import INPUTS, patients, risks
from fedfair.flower import audited

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    rows, _ = patients(int(context.node_config["partition-id"]))
    weights, bias = message.content.array_records["arrays"].to_numpy_ndarrays()
    for _ in range(10):
        errors = risks(weights, bias, rows) - rows["readmitted"].to_numpy()
        weights, bias = weights - errors @ rows[INPUTS].to_numpy() / len(rows), bias - errors.mean()
    count = MetricRecord({"num-examples": len(rows)})
    reply = RecordDict({"arrays": ArrayRecord([weights, bias]), "metrics": count})
    return Message(reply, reply_to=message)


def measure(arrays: ArrayRecord, context: Context) -> pd.DataFrame:
    _, rows = patients(int(context.node_config["partition-id"]))
    weights, bias = arrays.to_numpy_ndarrays()
    sex = rows["woman"].map({0: "man", 1: "woman"})
    return pd.DataFrame(
        {"label": rows["readmitted"], "score": risks(weights, bias, rows), "sex": sex}
    )


app = audited(app, measure)
