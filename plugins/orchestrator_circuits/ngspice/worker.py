"""The process that holds libngspice, which can leak, hang or exit.

It is run as a script, with the standard library alone so that it starts at once:
`python worker.py SOCKET PARENT_PID SCRATCH_FOLDER LIBRARY...`. A request is a list of steps, each
`("load", lines)`, `("run", command)`, `("set", command)` or `("read", vector)`. After a `set` that
fails, nothing is read: the circuit would still have some of the last design's values.
"""

import ctypes
import os
import shutil
import signal
import sys
import threading
import time
from ctypes import POINTER, c_bool, c_char_p, c_int, c_short, c_void_p
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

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


class _Ngspice:
    def __init__(self, library: ctypes.CDLL, connection: Connection) -> None:
        self.library = library
        self.connection = connection
        self.messages: list[str] = []
        self.callbacks = _PRINT(self._print), _EXIT(self._exit)
        library.ngGet_Vec_Info.restype = POINTER(_Vector)
        # ngspice runs the first .spiceinit that it finds. Ours hides the user's.
        Path(".spiceinit").write_text("* settings\nset num_threads=1\n")
        os.environ["SPICE_USERINIT_DIR"] = str(Path.cwd())
        library.ngSpice_Init(self.callbacks[0], None, self.callbacks[1], None, None, None, None)

    def _print(self, text: bytes, *_: Any) -> int:
        if text.startswith(b"stderr") and len(self.messages) < _MAX_MESSAGES:
            self.messages.append(text[7:].decode(errors="replace"))
        return 0

    def _exit(self, *_: Any) -> int:
        # The library is unusable from here on, but what it last said explains why.
        self.connection.send((None, self.messages))
        os._exit(1)

    def serve(self) -> None:
        while True:
            steps = self.connection.recv()
            self.messages.clear()
            vectors, is_set = [], True
            for verb, argument in steps:
                if verb == "load":
                    lines = [line.encode() for line in argument]
                    self.library.ngSpice_Circ((c_char_p * (len(lines) + 1))(*lines, None))
                elif verb == "read":
                    vectors.append(self._read(argument if is_set else ""))
                else:
                    said = len(self.messages)
                    self.library.ngSpice_Command(argument.encode())
                    if verb == "set" and "error" in " ".join(self.messages[said:]).lower():
                        is_set = False
            self.connection.send((vectors, self.messages))

    def _read(self, names: str) -> tuple[str, bytes]:
        """A NumPy type and the bytes of the first of these vectors that the analysis made."""
        for name in names.split():
            pointer = self.library.ngGet_Vec_Info(name.encode())
            if pointer and (vector := pointer.contents).length:
                if vector.real:
                    return "f8", ctypes.string_at(vector.real, 8 * vector.length)
                return "c16", ctypes.string_at(vector.complex, 16 * vector.length)
        return "f8", b""


def _die_with(parent: int, scratch: str) -> NoReturn:
    """Runs in a thread, so that it also ends a worker that is stuck inside ngspice."""
    while os.getppid() == parent:
        time.sleep(0.25)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def main(socket: str, parent: str, scratch: str, *candidates: str) -> None:
    # A scheduler signals every process. Dying of it would fail a design that is then saved as such.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_die_with, args=[int(parent), scratch]).start()
    # BSIM4 writes a log of its parameter checks into the working folder.
    os.chdir(scratch)
    connection = Connection(int(socket))
    problems = []
    for candidate in candidates:
        try:
            ngspice = _Ngspice(ctypes.CDLL(candidate), connection)
        except (OSError, AttributeError) as error:
            problems.append(str(error))
        else:
            connection.send(([], []))
            ngspice.serve()
    connection.send((None, problems))


if __name__ == "__main__":
    main(*sys.argv[1:])
