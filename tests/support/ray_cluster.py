"""A Ray cluster of two nodes on loopback, which prints its address and waits to be ended."""

import signal

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    cluster = Cluster()
    for name in ("head", "second"):
        cluster.add_node(
            num_cpus=1, num_gpus=1, include_dashboard=False, env_vars={"CLUSTER_NODE": name}
        )
    print(f"address {cluster.address}", flush=True)
    signal.pause()
