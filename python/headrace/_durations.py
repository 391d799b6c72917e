"""Times as people read them."""


def duration(seconds: float) -> str:
    """To three digits, in milliseconds up to a second."""
    value, unit = (seconds * 1e3, "ms") if seconds < 0.9995 else (seconds, "s")
    return f"{value:,.0f} {unit}" if value >= 99.95 else f"{value:#.3g} {unit}"
