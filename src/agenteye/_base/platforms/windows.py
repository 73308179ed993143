"""Windows. What only commands need is imported late, so that the recorder stays light and needs no extra."""

import ctypes
import errno
import io
import msvcrt
import os
import shutil
import signal
import struct
import sys
from contextlib import suppress
from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID
from datetime import tzinfo
from typing import NoReturn

assert sys.platform == "win32"

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGBREAK
HANG_UP = signal.SIGBREAK
MOST_AWAITED = 62

_GENERIC_READ, _GENERIC_WRITE = 0x80000000, 0x40000000
_SHARE_READ_WRITE_DELETE = 7
_CREATE_NEW, _OPEN_EXISTING = 1, 3
_LOCK_FAIL_IMMEDIATELY, _LOCK_EXCLUSIVE = 1, 2
_ERROR_LOCK_VIOLATION = 33
_LOCKED_BYTE = 2**62  # Far past the end, since nobody else can read what is locked.
_JOB_EXTENDED_LIMITS = 9
_JOB_SILENT_BREAKAWAY, _JOB_KILL_ON_CLOSE = 0x1000, 0x2000

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
_kernel.CreateFileW.restype = ctypes.c_ssize_t


def open_file(path: str | os.PathLike[str], flags: int, mode: int = 0) -> int:
    """A file that `os.open` has opened cannot be renamed or removed. A new one gets its folder's rights."""
    access = _GENERIC_READ | (_GENERIC_WRITE if flags & (os.O_WRONLY | os.O_RDWR) else 0)
    creation = _CREATE_NEW if flags & os.O_EXCL else _OPEN_EXISTING
    handle = _kernel.CreateFileW(os.fspath(path), access, _SHARE_READ_WRITE_DELETE, None, creation, 0, None)
    if handle == -1:
        code = ctypes.get_last_error()
        raise OSError(None, ctypes.FormatError(code).rstrip("."), os.fspath(path), code)
    return msvcrt.open_osfhandle(handle, flags & os.O_APPEND | os.O_NOINHERIT)


def looks_foreign(descriptor: int) -> bool:
    return True


def file_behind(descriptor: int) -> object:
    return msvcrt.get_osfhandle(descriptor)  # On FAT, a file's own number changes with its name.


def set_apart(descriptor: int) -> int:
    return descriptor


def lock(descriptor: int, *, shared: bool) -> None:
    """Not `msvcrt.locking`, which has no shared locks."""
    flags = _LOCK_FAIL_IMMEDIATELY | (0 if shared else _LOCK_EXCLUSIVE)
    overlapped = _structure("PPQP", 0, 0, _LOCKED_BYTE, 0)
    if not _kernel.LockFileEx(HANDLE(msvcrt.get_osfhandle(descriptor)), flags, 0, 1, 0, overlapped):
        code = ctypes.get_last_error()
        raise BlockingIOError() if code == _ERROR_LOCK_VIOLATION else ctypes.WinError(code)


def measure_disk(folder: str | os.PathLike[str]) -> tuple[int, int, int, int]:
    disk = shutil.disk_usage(folder)
    return disk.total, disk.free, 0, 0


def sync_folder(folder: os.PathLike[str]) -> None:
    """A folder cannot be opened. NTFS journals its changes of names, in order."""


def copy_owner(original: os.stat_result, descriptor: int) -> None:
    """A new file gets its folder's rights, whoever makes it."""


def local_zone() -> tzinfo | None:
    """Windows itself converts no time before 1970, and has names of its own for zones."""
    with suppress(ImportError, LookupError):
        from tzlocal import get_localzone

        return get_localzone()
    return None


def prepare_streams() -> None:
    for stream in sys.stdin, sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            encoding = stream.encoding if "PYTHONIOENCODING" in os.environ else "utf-8"
            stream.reconfigure(encoding=encoding, errors=stream.errors, newline="\n")
    with suppress(ImportError):
        from colorama import just_fix_windows_console

        just_fix_windows_console()


def is_broken_pipe(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError) or (error.errno == errno.EINVAL and not error.filename)


def become(command: list[str], environment: dict[str, str]) -> NoReturn:
    """No process can be replaced, so we wait for the program, and it ends if we are killed."""
    import subprocess

    for number in signal.SIGINT, signal.SIGBREAK:  # The console sends these to the program too.
        signal.signal(number, lambda *_: None)
    job = HANDLE(_kernel.CreateJobObjectW(None, None))
    limits = _structure("16xI124x", _JOB_KILL_ON_CLOSE | _JOB_SILENT_BREAKAWAY)  # Its own children live on.
    _kernel.SetInformationJobObject(job, _JOB_EXTENDED_LIMITS, limits, len(limits))
    # Left to itself, Windows would look beside this Python before PATH, and only for an .exe.
    program = subprocess.Popen([shutil.which(command[0]) or command[0], *command[1:]], env=environment)
    _kernel.AssignProcessToJobObject(job, HANDLE(program._handle))  # type: ignore[attr-defined]
    sys.exit(ctypes.c_int32(program.wait()).value)  # That of a crash is too large for `exit`.


def _structure(layout: str, *fields: int) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(struct.pack(layout, *fields), struct.calcsize(layout))
