"""`call_ray.py PORT...` prints each of Ray's gRPC services that answers a read-only call on those ports of 127.0.0.1.

It sends the token in `TOKEN_TO_SEND`, if that is not empty. Run it with an interpreter that has grpcio.
"""

import contextlib
import os
import sys

import grpc

CALLS = {
    "NodeInfoGcsService": "GetClusterId",
    "NodeManagerService": "GetSystemConfig",
    "CoreWorkerService": "GetCoreWorkerStats",
}

token = os.environ["TOKEN_TO_SEND"]
metadata = [("authorization", f"Bearer {token}")] if token else []
for port in sys.argv[1:]:
    with grpc.insecure_channel(f"127.0.0.1:{int(port)}", options=[("grpc.enable_http_proxy", 0)]) as channel:
        for service, method in CALLS.items():
            with contextlib.suppress(grpc.RpcError):
                channel.unary_unary(f"/ray.rpc.{service}/{method}")(b"", metadata=metadata, timeout=20)
                print(service)
