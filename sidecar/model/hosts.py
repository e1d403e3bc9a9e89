"""Which host names are this machine's. Apart from the server, so that a command need not load that to ask."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit


@lru_cache(maxsize=64)
def is_local(authority: str) -> bool:
    """Whether a host, with or without a port, is one that no outside DNS server can point at us."""
    try:
        host = authority if authority.count(":") > 1 and "[" not in authority else urlsplit(f"//{authority}").hostname
        return host in ("localhost", "host.docker.internal") or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
