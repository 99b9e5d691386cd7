"""The report of an unexpected exception."""

import sys
import traceback
from pathlib import PurePath

_SDK = PurePath(__file__).parent

# The engine keeps the first 2 KiB of a report, which must hold the exception and the author's frames.
_LONGEST_SUMMARY = 600
_FRAMES = 8

# The parts of the standard library that componentize-py's interpreter is built without, with their native modules.
_LACKING = "bz2, ctypes, curses, fcntl, grp, lzma, mmap, pty, pwd, readline, resource, ssl, syslog, termios, tkinter"
_LACKING_HINT = f"Python on WebAssembly lacks these modules, so a package that needs one cannot load: {_LACKING}."
_LATE_IMPORT_HINT = "A handler has only the modules that were loaded as it was built: import it at the top level."


def report(error: BaseException) -> str:
    """The exception with the author's line that led to it, and then the calls, innermost first."""
    frames = [f for f in reversed(traceback.extract_tb(error.__traceback__)) if PurePath(f.filename).parent != _SDK]
    # Of a library's frames only the one that raised is shown.
    own = [frame for frame in frames if _own_file(frame)]
    shown = own if own[:1] == frames[:1] else frames[:1] + own
    first, *more = _summary(error).splitlines()
    lines = [f"{first} ({_place(own[0])})" if own else first, *more]
    if cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        lines.append("Caused by " + _summary(cause))
    if _is_lacking(error):
        lines.append(_LACKING_HINT)
    elif isinstance(error, ImportError) or (type(error) is LookupError and "unknown encoding" in str(error)):
        lines.append(_LATE_IMPORT_HINT)
    for frame in shown[:_FRAMES]:
        lines.append(f"  in {frame.name} ({_place(frame)})" + (f": {frame.line:.100}" if frame.line else ""))
    return "\n".join(lines)


def _is_lacking(error: BaseException) -> bool:
    """Whether it is about a part of the standard library that no import can bring."""
    return isinstance(error, ModuleNotFoundError) and (error.name or "").removeprefix("_") in _LACKING.split(", ")


def explain_lacking(error: BaseException) -> None:
    if _is_lacking(error):
        error.add_note(_LACKING_HINT)


def _own_file(frame: traceback.FrameSummary) -> PurePath | None:
    """Its file's path in the project, unless it is a library's."""
    project = PurePath(getattr(sys.modules.get("handler"), "__file__", "handler.py")).parent
    file = PurePath(frame.filename)
    is_own = file.is_relative_to(project) and not file.is_relative_to(project / "vendor") and file.suffix == ".py"
    return file.relative_to(project) if is_own else None


def _place(frame: traceback.FrameSummary) -> str:
    return f"{_own_file(frame) or frame.filename}:{frame.lineno}"


def _summary(error: BaseException) -> str:
    text = "".join(traceback.format_exception_only(error)).rstrip().encode(errors="backslashreplace")
    return text[:_LONGEST_SUMMARY].decode(errors="ignore") + ("..." if len(text) > _LONGEST_SUMMARY else "")
