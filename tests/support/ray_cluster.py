"""A Ray cluster of this machine's own, which talks to nothing but loopback."""

import contextlib
import os
import tempfile
from pathlib import Path
from unittest import mock

NODE = {
    "node_ip_address": "127.0.0.1",
    "num_cpus": 1,
    # Given the counts, Ray looks for no accelerator. For a TPU it would ask the cloud's metadata.
    "num_gpus": 0,
    "resources": {"TPU": 0},
    "include_dashboard": False,
}
# Left alone, Ray takes half a minute to be sure that a node is dead.
QUICK = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 30_000,
    "health_check_failure_threshold": 2,
}


@contextlib.contextmanager
def local_cluster():
    """With a head node, to which this process is connected. Ray must not be imported yet."""
    # Not under pytest's folder, whose path is too long for a socket's.
    with tempfile.TemporaryDirectory(prefix="r", dir="/tmp", ignore_cleanup_errors=True) as home:
        # Without this file Ray asks three clouds' metadata which one it is in, reports or not.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        settings = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            # Otherwise it trades 127.0.0.1 for the address that has a route to a public server.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
            "RAY_memory_monitor_refresh_ms": "0",  # other tests' memory is no reason to kill tasks
        }
        with mock.patch.dict(os.environ, settings):
            os.environ.pop("RAY_ADDRESS", None)
            import ray
            from ray._private import node, ray_constants
            from ray.cluster_utils import Cluster

            assert not ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before its settings"
            cluster = Cluster()
            try:
                # Even with no dashboard, Ray would start its server for the usage reports.
                with mock.patch.object(node.Node, "start_api_server"):
                    cluster.add_node(**NODE, no_monitor=True, _system_config=QUICK)
                ray.init(cluster.address, _node_ip_address="127.0.0.1", log_to_driver=False)
                yield cluster
            finally:
                ray.shutdown()
                cluster.shutdown()
