"""The way to NI-DAQmx, on this PC or over gRPC, with its failures as bench faults."""

import contextlib
from collections.abc import Iterator
from typing import Any

import grpc
import nidaqmx
from nidaqmx.errors import DaqError, Error, RpcError

from instruments.errors import BenchFault

RESERVED = -50103
WATCHDOG_EXPIRED = (-200644, -200678, -200681, -200712, -201434, -201478)
_CAUSES = {
    (-200279, -200361, -200010): "input overflow, so samples were lost",
    (-200290, -200621, -200016, -200018): "output underflow, so the waveform stopped",
    (-200284, -200278): "no samples arrived in time",
    (RESERVED,): "it is reserved by another program",
    WATCHDOG_EXPIRED: "its watchdog expired and zeroed the outputs",
}


class _Deadline(grpc.UnaryUnaryClientInterceptor):  # type: ignore[misc]
    """nidaqmx sets none, and would wait for a silent server for ever."""

    def __init__(self, deadline_s: float) -> None:
        self._deadline_s = deadline_s

    def intercept_unary_unary(self, continuation: Any, details: Any, request: Any) -> Any:
        return continuation(details._replace(timeout=self._deadline_s), request)


def open_grpc(address: str, deadline_s: float) -> Any:
    """Session options on a connection of their own. Close their `grpc_channel` when done."""
    options = {
        "grpc.enable_http_proxy": 0,
        "grpc.use_local_subchannel_pool": 1,
        "grpc.max_receive_message_length": -1,
    }
    channel = grpc.insecure_channel(address, list(options.items()))
    return nidaqmx.GrpcSessionOptions(grpc.intercept_channel(channel, _Deadline(deadline_s)), "")


@contextlib.contextmanager
def as_bench_fault(doing: str) -> Iterator[None]:
    try:
        yield
    except DaqError as error:
        known = [cause for codes, cause in _CAUSES.items() if error.error_code in codes]
        cause = known[0] if known else " ".join(str(error).split("\n\n")[0].split())
        raise BenchFault(f"the DAQ failed {doing}: {cause} (NI error {error.error_code})") from error
    except RpcError as error:
        raise BenchFault(f"the DAQ does not answer {doing}: {error.description}") from error
    except (Error, ValueError) as error:  # grpc raises ValueError once another thread has closed the link.
        raise BenchFault(f"the DAQ failed {doing}: {' '.join(str(error).split())}") from error
