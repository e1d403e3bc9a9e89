"""Times are Unix seconds, and are shown in UTC."""

import time

HOUR = 3600
DAY = 86_400


def utc(moment: float, form: str = "%Y-%m-%d %H:%M UTC") -> str:
    return time.strftime(form, time.gmtime(moment))
