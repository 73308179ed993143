"""Run a command in a fork of a Python that has already imported agenteye.

Starting Python and importing take most of a short command's time. A fork spares that, and still gives each
command its own environment, streams, settings and exit status.
"""

import atexit
import functools
import gc
import json
import os
import pkgutil
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module

_PARTS = "_analysis", "_cli", "_collector", "_model", "_spans", "_store"
_starting = threading.Lock()


def run(arguments, stdin, env, cwd):
    """Like `subprocess.run` of `agenteye ARGUMENTS`, with text captured."""
    with ExitStack() as stack:
        streams = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3)]
        streams[0].write(stdin)
        streams[0].seek(0)
        status = Fork(arguments, [stream.fileno() for stream in streams], env, cwd).wait()
        for stream in streams:
            stream.seek(0)
        return subprocess.CompletedProcess(arguments, status, streams[1].read(), streams[2].read())


@contextmanager
def start(arguments, env):
    """Like `subprocess.Popen` of `agenteye ARGUMENTS`, with `stdout` to read."""
    readable, writable = os.pipe()
    with open(readable) as stdout, open(os.devnull) as stdin:
        process = Fork(arguments, [stdin.fileno(), writable, 2], env, os.getcwd())
        os.close(writable)
        process.stdout = stdout
        try:
            yield process
        finally:
            process.wait()


class Fork:
    def __init__(self, arguments, descriptors, env, cwd):
        with _starting:
            address = _server()
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(address)
            socket.send_fds(connection, [b"."], descriptors)
            connection.sendall(json.dumps([arguments, env, str(cwd)]).encode() + b"\n")
            self._answers = connection.makefile()
        self.pid, self.returncode = int(self._answers.readline()), None

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self):
        if self.returncode is None:
            with self._answers:
                try:
                    self.returncode = int(self._answers.readline() or -1)
                except BaseException:  # The test has timed out.
                    self.kill()
                    raise
        return self.returncode


@functools.cache
def _server():
    """Start the server, which ends when this process does, and return its address."""
    address = os.path.join(tempfile.mkdtemp(), "socket")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, "-P", __file__, address], **pipes)
    assert server.stdout.readline() == b"ready\n"
    atexit.register(server.communicate)
    return address


class _Command(socketserver.StreamRequestHandler):
    def handle(self):
        from agenteye._record import settings

        _, descriptors, _, _ = socket.recv_fds(self.request, 1, 3)
        arguments, env, cwd = json.loads(self.rfile.readline())
        self.wfile.write(b"%d\n" % os.getpid())
        for target, descriptor in enumerate(descriptors):
            os.dup2(descriptor, target)
        os.environ.clear()
        os.environ.update(env)
        time.tzset()
        os.chdir(cwd)
        settings._start_dir = cwd
        sys.path.insert(0, cwd)  # As `python -m` does.
        sys.argv = ["agenteye", *arguments]
        status = _exit_status()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        self.wfile.write(b"%d\n" % status)


def _exit_status():
    from agenteye.__main__ import main

    try:
        main()
    except SystemExit as leaving:
        if not isinstance(leaving.code, str):
            return leaving.code or 0
        print(leaving.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _serve(address):
    class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):  # Windows has neither.
        block_on_close = False

    for part in _PARTS:
        package = import_module(f"agenteye.{part}")
        for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
            import_module(module.name)
    for library in "agenteye.__main__", "genai_prices.data":
        import_module(library)
    with suppress(ImportError):  # An environment may lack the extra `ui`.
        import_module("agenteye._dashboard.server")
        templates = import_module("agenteye._dashboard.rendering")._templates
        for name in templates.list_templates(["html"]):
            templates.get_template(name)
    gc.freeze()
    with Server(address, _Command) as server:
        threading.Thread(target=lambda: (os.read(0, 1), server.shutdown()), daemon=True).start()
        print("ready", flush=True)
        server.serve_forever(poll_interval=0.1)
    with suppress(OSError):
        os.unlink(address)
        os.rmdir(os.path.dirname(address))


if __name__ == "__main__":
    _serve(sys.argv[1])
