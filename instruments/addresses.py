"""One name for an instrument, however its address is spelt."""

import ipaddress
import socket
from pathlib import Path


def network_resource(host: str, port: int | str) -> str:
    """An instrument may answer on several ports, so only those on loopback are told apart by theirs."""
    try:
        address = ipaddress.ip_address(socket.gethostbyname(host))
    except (OSError, UnicodeError):
        return f"host:{host.lower()}"
    return f"host:{address}:{port}" if address.is_loopback else f"host:{address}"


def serial_resource(port: str) -> str:
    """Windows has three spellings for a port, and Linux has links to it."""
    if port.startswith("/"):
        return f"serial:{Path(port).resolve()}"
    return "serial:" + port.removeprefix("\\\\.\\").lower().removeprefix("com")
