"""What redis-py's errors mean, and the same in WorkQueue's own terms."""

import re
from ssl import SSLCertVerificationError

from redis import exceptions as redis_errors

from workqueue.errors import (
    CommandRefused,
    KeyTaken,
    LoginRefused,
    RedisFull,
    RedisUnavailable,
    ScriptError,
    SetupError,
    WorkQueueError,
)
from workqueue.store.redis.connection import TooManyClients
from workqueue.store.redis.functions import library
from workqueue.store.redis.scripts import load_script

WRONG_NODE = (redis_errors.ReadOnlyError, redis_errors.MovedError, redis_errors.ClusterDownError)
_ANSWERS = (redis_errors.BusyLoadingError, TooManyClients)
_LUA_LINE = re.compile(r'(?:@?user_(script|function)|\[string "<python>"\]):(\d+):? ?')
_SCRIPT_PLACE = re.compile(r" script: (\w+, )?on @.*", re.DOTALL)
# Raised inside a script, but about the server: a code such as WRONGTYPE or ACL, or one of these.
_REFUSED_IN_SCRIPT = re.compile(
    r"^[A-Z]{3,} |user executing the script|non local key|cluster is down|Unknown \w+ command"
    r"|not allowed from script"
)
_FORBIDDEN = re.compile(
    r"^FORBIDDEN |^ACL failure|user executing the script|^unknown command"
    r"|^DB index is out of range|^SELECT is not allowed"
)
_OUTAGES = (
    *WRONG_NODE,
    redis_errors.AskError,
    redis_errors.TryAgainError,
    redis_errors.OutOfMemoryError,
    redis_errors.NoScriptError,
)
_OUTAGE = re.compile(
    r"^(BUSY|MISCONF|NOREPLICAS|UNBLOCKED) |non local key|cluster is down|replica instances"
)


def is_broken(error: redis_errors.RedisError) -> bool:
    """Redis did not answer. redis-py also calls some answers, such as LOADING, ConnectionError."""
    is_silence = isinstance(error, redis_errors.ConnectionError | redis_errors.TimeoutError)
    return is_silence and not isinstance(error, _ANSWERS) and not is_bad_login(error)


def is_bad_login(error: redis_errors.RedisError) -> bool:
    return isinstance(error, redis_errors.AuthenticationError) or isinstance(
        error.__context__, SSLCertVerificationError
    )


def is_forbidden(error: redis_errors.RedisError) -> bool:
    return isinstance(error, redis_errors.NoPermissionError) or bool(_FORBIDDEN.search(str(error)))


def is_outage(error: redis_errors.ResponseError) -> bool:
    """Redis said no, but will change its mind by itself."""
    return isinstance(error, _OUTAGES) or bool(_OUTAGE.search(str(error)))


def refusal(error: redis_errors.RedisError, where: str, call: str = "a call") -> CommandRefused:
    cause = _LUA_LINE.sub("", _cause(error)).partition(", with args beginning")[0]
    if cause.startswith("FORBIDDEN "):
        problem = f"forbids {cause.removeprefix('FORBIDDEN ')}, which WorkQueue needs"
    else:
        problem = f"refused {call} that WorkQueue needs: {cause}"
    return CommandRefused(f"Redis at {where} {problem}")


def _cause(error: redis_errors.RedisError) -> str:
    return _SCRIPT_PLACE.sub("", str(error)).rstrip(".")


def translate(
    error: redis_errors.RedisError, script: str, where: str, may_have_run: bool
) -> WorkQueueError:
    cause = _cause(error)
    if cause.startswith("NEWERFORMAT"):
        return SetupError(
            f"the data in Redis is in stored format {cause.split()[1]}, which is newer than "
            "this WorkQueue can read; upgrade WorkQueue"
        )
    line = _LUA_LINE.search(str(error))
    if line and type(error) is redis_errors.ResponseError and not _REFUSED_IN_SCRIPT.search(cause):
        source = library()[1] if line[1] == "function" else load_script(script)
        problem = _LUA_LINE.sub("", cause).partition("\n")[0]
        return ScriptError(f"a bug in WorkQueue's {source.locate(int(line[2]))}: {problem}")
    failure: RedisUnavailable
    if isinstance(error, redis_errors.OutOfMemoryError):
        outcome = "" if may_have_run else "; nothing was queued"
        failure = RedisFull(f"Redis has reached its maxmemory{outcome}")
    elif isinstance(error.__context__, SSLCertVerificationError):
        failure = LoginRefused(
            f"the TLS certificate of Redis at {where} is not trusted "
            f"({error.__context__.verify_message.rstrip('.')}): name its authority in "
            "WORKQUEUE_REDIS_CA_FILE, or set WORKQUEUE_REDIS_TLS_VERIFY=false"
        )
    elif is_bad_login(error):
        failure = LoginRefused(f"Redis at {where} refused the login in REDIS_URL")
    elif isinstance(error, redis_errors.AskError | redis_errors.TryAgainError):
        failure = RedisUnavailable("the Redis Cluster is moving this namespace's slot")
    elif is_forbidden(error):
        failure = refusal(error, where)
    elif is_broken(error):
        failure = RedisUnavailable(f"cannot reach Redis at {where}: {cause}")
    else:
        kind = KeyTaken if "WRONGTYPE" in cause else RedisUnavailable
        failure = kind(f"Redis at {where} refused the request: {cause}")
    failure.may_have_run = may_have_run
    return failure
