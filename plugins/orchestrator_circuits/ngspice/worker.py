"""libngspice inside a worker process, since it can leak, hang or exit.

This module imports nothing that is slow to load, so that a worker starts quickly.
"""

import ctypes
import os
from collections.abc import Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int, c_short, c_void_p
from pathlib import Path
from typing import Any

from orchestrator import UserError

GAVE_UP = 3
"""The worker's exit code when ngspice itself asks to exit."""
_MAX_MESSAGES = 200
_PRINT = ctypes.CFUNCTYPE(c_int, c_char_p, c_int, c_void_p)
_EXIT = ctypes.CFUNCTYPE(c_int, c_int, c_bool, c_bool, c_int, c_void_p)


class _Vector(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("flags", c_short),
        ("real", c_void_p),
        ("complex", c_void_p),
        ("length", c_int),
    )


class Ngspice:
    def __init__(self, libraries: Sequence[str]) -> None:
        """Loads the first of the `libraries` that it can."""
        # The parent reads standard error only for `_exit`, so the library's own output is dropped.
        self._last_words = os.dup(2)
        os.dup2(1, 2)
        self._library, self._messages = _load(libraries), list[str]()
        self._callbacks = _PRINT(self._print), _EXIT(self._exit)
        # ngspice runs the first .spiceinit that it finds. Ours hides the user's.
        Path(".spiceinit").write_text("* settings\nset num_threads=1\n")
        os.environ["SPICE_USERINIT_DIR"] = str(Path.cwd())
        self._library.ngSpice_Init(self._callbacks[0], None, self._callbacks[1], *[None] * 4)

    def take(self, steps: Sequence[tuple[str, Any]]) -> tuple[list[tuple[str, bytes]], list[str]]:
        """The vectors that were read, and what ngspice complained of.

        A step is `("load", lines)`, `("run", command)`, `("set", command)` or `("read", vector)`.
        After a `set` that fails nothing is read, as some values would still be the last design's.
        """
        self._messages.clear()
        vectors, is_set = [], True
        for verb, argument in steps:
            if verb == "load":
                lines = [line.encode() for line in argument]
                self._library.ngSpice_Circ((c_char_p * (len(lines) + 1))(*lines, None))
            elif verb == "read":
                vectors.append(self._read(argument if is_set else ""))
            else:
                said = len(self._messages)
                self._library.ngSpice_Command(argument.encode())
                if verb == "set" and "error" in " ".join(self._messages[said:]).lower():
                    is_set = False
        return vectors, self._messages

    def _print(self, text: bytes, *_: Any) -> int:
        if text.startswith(b"stderr") and len(self._messages) < _MAX_MESSAGES:
            self._messages.append(text[7:].decode(errors="replace"))
        return 0

    def _exit(self, *_: Any) -> int:
        # The library is unusable from here on, but what it last said explains why.
        os.write(self._last_words, "\n".join(self._messages).encode())
        os._exit(GAVE_UP)

    def _read(self, names: str) -> tuple[str, bytes]:
        """A NumPy type and the bytes of the first of these vectors that the analysis made."""
        for name in names.split():
            pointer = self._library.ngGet_Vec_Info(name.encode())
            if pointer and (vector := pointer.contents).length:
                if vector.real:
                    return "f8", ctypes.string_at(vector.real, 8 * vector.length)
                return "c16", ctypes.string_at(vector.complex, 16 * vector.length)
        return "f8", b""


def _load(libraries: Sequence[str]) -> ctypes.CDLL:
    problems = []
    for name in libraries:
        try:
            library = ctypes.CDLL(name)
            library.ngGet_Vec_Info.restype = POINTER(_Vector)
            return library
        except (OSError, AttributeError) as error:
            problems.append(str(error))
    raise UserError(problems[0])
