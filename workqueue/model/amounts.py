"""Counts and spans of time, as the commands and the dashboard word them."""

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Neither a little nor nearly all is rounded away."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{round(100 * share, 1):g}%"


def per_time(per_second: float) -> str:
    unit, size = next((each for each in reversed(_UNITS) if per_second * each[1] >= 1), _UNITS[0])
    return f"{round(per_second * size, 1):,.10g}/{unit}"


def latency(seconds: float) -> str:
    """A measured time, which may be well below a millisecond."""
    if seconds >= 1:
        return duration(seconds)
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.001 else f"{seconds * 1e6:.3g} µs"


def exact_duration(seconds: float) -> str:
    parts = []
    for unit, size in _UNITS:
        amount, seconds = divmod(seconds, size) if size > 1 else (round(seconds, 3), 0)
        parts += [f"{amount:,g} {unit}"] if amount else []
    return " ".join(parts)


def duration(seconds: float) -> str:
    """In the largest unit that fits, and the next one too while the first is a single digit."""
    if seconds < 1:
        return f"{int(max(seconds, 0) * 1000)} ms"
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    (unit, size), *smaller = (each for each in _UNITS if each[1] <= seconds)
    whole, rest = divmod(int(seconds), size)
    if whole < 10 and smaller and rest >= smaller[0][1]:
        return f"{whole} {unit} {rest // smaller[0][1]} {smaller[0][0]}"
    return f"{whole:,} {unit}"
