"""The base of every table of settings, and the kinds of value that several have."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr

from sidecar.model.text import fits_a_header

NonEmpty = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def is_web_address(url: str, *, plain: bool = False) -> bool:
    """A `plain` one has no password and no query, so it is safe in a log."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message would quote the address, which may hold a key
        return False
    extras = plain and ("@" in parts.netloc or any(mark in url for mark in '?#"<>'))
    return bool(valid) and url.split() == [url] and not extras


def header_value(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()  # a key read from a file often ends in a newline
    if not fits_a_header(text):
        raise ValueError("it must be one line of ASCII, in printable characters")
    return SecretStr(text)
