"""Counts and spans of time, as the commands and the dashboard word them."""

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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
