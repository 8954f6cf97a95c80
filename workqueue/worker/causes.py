"""What tells one cause of failure from another, and so which failed tasks form a group.

It is the exception's class, the code that raised it and the application's calls that led there.
Code is known by its text, so that a deploy which only moves it starts no new group.
"""

import dis
import linecache
import re
import sysconfig
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType

from workqueue.errors import TaskFailed
from workqueue.model.text import digest

_RAISE = dis.opmap["RAISE_VARARGS"]
_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), "<frozen")
_MAX_CHAINED = 5
_STATUS = r"^[45]\d\d\b|\b(?:http|status|code|errno|error|answered)\W{1,3}\d{1,3}\b"
_STATUSES = re.compile(_STATUS, re.IGNORECASE)
# What differs between messages with one cause: quoted text, addresses, and words with digits.
_PARTICULARS = re.compile(
    rf"""(?P<status>{_STATUS})|(?<!\w)'[^']*'|"[^"]*"|\S*@\S*|\w+://\S*|[\w.-]*\d[\w.-]*""",
    re.IGNORECASE,
)


def is_own(frame: FrameType) -> bool:
    return bool(frame.f_globals.get("__name__", "").startswith("workqueue."))


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def without_particulars(message: str) -> str:
    return _PARTICULARS.sub(lambda found: found["status"] or "*", _first_line(message))


def cause_of(error: BaseException) -> str:
    """One that was raised for another is told apart by that one too."""
    facts: list[str] = []
    link: BaseException | None = error
    for _ in range(_MAX_CHAINED):
        if link is None:
            break
        facts += _facts_about(link)
        if isinstance(link, BaseExceptionGroup):
            link = link.exceptions[0]
        else:
            link = link.__cause__ if link.__suppress_context__ else link.__context__
    return digest(ascii(list(dict.fromkeys(facts))))


def _facts_about(error: BaseException) -> Iterator[str]:
    yield type(error).__qualname__
    if isinstance(error, ImportError | AttributeError | NameError):
        yield str(error.name)
    step, is_outermost, is_worded_by_code = error.__traceback__, True, False
    while step:
        code, is_last = step.tb_frame.f_code, step.tb_next is None
        if not is_own(step.tb_frame):
            if is_outermost or is_last or not code.co_filename.startswith(_LIBRARIES):
                yield _source_at(code.co_filename, code, step.tb_lasti)
            is_outermost = False
            is_worded_by_code = is_last and code.co_code[step.tb_lasti] == _RAISE
        step = step.tb_next
    if isinstance(error, TaskFailed) and error.group:
        yield error.group
        return
    # A `raise` words one cause, whatever names it puts in. A call into C may fail in many ways.
    message = _first_line(message_of(error))
    yield from _STATUSES.findall(message) if is_worded_by_code else [without_particulars(message)]


def _first_line(message: str) -> str:
    return message[:200].partition("\n")[0]


@lru_cache(maxsize=4096)
def _source_at(filename: str, code: CodeType, offset: int) -> str:
    first, last, start, end = next(islice(code.co_positions(), offset // 2, None))
    lines = linecache.getlines(filename)[(first or 1) - 1 : last or 0]
    indent = len(lines[0]) - len(lines[0].lstrip()) if lines else 0
    columns = [column and column - indent for column in (start, end)]
    return f"{code.co_qualname} {''.join(map(str.strip, lines)) or first} {columns}"
