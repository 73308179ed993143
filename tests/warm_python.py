"""Run a command or a script in a fork of a Python that has already imported what it needs.

Starting Python and importing take most of a short program's time. A fork spares that, and still gives each
program its own environment, streams, settings and exit status.
"""

import atexit
import functools
import gc
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from importlib import import_module

_PARTS = "_alerts _analysis _audit _check _cli _collector _model _reports _sources _spans _store"
_starting = threading.Lock()


def run(arguments, stdin, env, cwd, imported=("agenteye",)):
    """Like `subprocess.run` of `python ARGUMENTS`, with text captured."""
    with ExitStack() as stack:
        streams = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3)]
        streams[0].write(stdin)
        streams[0].seek(0)
        status = Fork(arguments, [stream.fileno() for stream in streams], env, cwd, imported).wait()
        for stream in streams:
            stream.seek(0)
        return subprocess.CompletedProcess(arguments, status, streams[1].read(), streams[2].read())


def start(arguments, stderr, env):
    """Like `subprocess.Popen` of `python ARGUMENTS`, with `stdout` to read."""
    readable, writable = os.pipe()
    with open(os.devnull) as stdin, open(writable, "w") as stdout:
        descriptors = [stdin.fileno(), stdout.fileno(), stderr.fileno() if stderr else 2]
        process = Fork(arguments, descriptors, env, os.getcwd(), ("agenteye",))
    process.stdout = open(readable)  # noqa: SIM115
    return process


class Fork:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, descriptors, env, cwd, imported):
        with _starting:
            address = _server(imported)
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(address)
            socket.send_fds(connection, [b"."], descriptors)
            connection.sendall(json.dumps([arguments, env, str(cwd)]).encode() + b"\n")
            self._answers = connection.makefile("rb", buffering=0)
        self.args, self.pid, self.returncode = arguments, int(self._answers.readline()), None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()
        self.stdout.close()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self._answers], [], [], timeout)[0]:
            with self._answers:
                self.returncode = int(self._answers.readline())
        return self.returncode

    def wait(self, timeout=None):
        try:
            if self.poll(timeout) is None:
                raise subprocess.TimeoutExpired(self.args, timeout)
        except BaseException:  # Also when the whole test has timed out.
            self.kill()
            raise
        return self.returncode


@functools.cache
def _server(imported):
    """Start a server, which ends when this process does, and return its address."""
    address = os.path.join(tempfile.mkdtemp(), "socket")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, "-P", __file__, address, *imported], **pipes)
    assert server.stdout.readline() == b"ready\n"
    atexit.register(server.communicate)
    return address


class _Program(socketserver.StreamRequestHandler):
    """Fork once more, since only a parent learns which signal ended a process."""

    def handle(self):
        _, descriptors, _, _ = socket.recv_fds(self.request, 1, 3)
        arguments, env, cwd = json.loads(self.rfile.readline())
        if (pid := os.fork()) == 0:
            for target, descriptor in enumerate(descriptors):
                os.dup2(descriptor, target)
                os.close(descriptor)
            _move_to(env, cwd)
            _leave(_exit_status(arguments))
        for descriptor in descriptors:
            os.close(descriptor)
        self.wfile.write(b"%d\n" % pid)
        self.wfile.write(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _move_to(env, cwd):
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(cwd)
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    if settings := sys.modules.get("agenteye._record.settings"):
        settings._start_dir = cwd


def _exit_status(arguments):
    try:
        match arguments:
            case ["-m", "agenteye", *rest]:
                sys.argv, sys.path[:0] = ["agenteye", *rest], [os.getcwd()]
                import_module("agenteye.__main__").main()
            case ["-c", code, *rest]:
                sys.argv, sys.path[:0] = ["-c", *rest], [""]
                exec(code, {"__name__": "__main__"})
            case [script, *_]:
                sys.argv, sys.path[:0] = arguments, [os.path.dirname(os.path.abspath(script))]
                runpy.run_path(os.path.abspath(script), run_name="__main__")
    except SystemExit as leaving:
        if not isinstance(leaving.code, str):
            return leaving.code or 0
        print(leaving.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _leave(status):
    """End as Python does, but without freeing every module, which would take longer than most programs."""
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _import_the_commands():
    for part in _PARTS.split():
        package = import_module(f"agenteye.{part}")
        for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
            import_module(module.name)
    for library in "agenteye.__main__", "genai_prices.data":
        import_module(library)
    with suppress(ImportError):  # An environment may lack the extras of these.
        import_module("agenteye._server.running")
        import_module("agenteye._dashboard.server")
        templates = import_module("agenteye._dashboard.rendering")._templates
        for name in templates.list_templates(["html"]):
            templates.get_template(name)


def _serve(address, *imported):
    class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):  # Windows has neither.
        block_on_close = False

    gc.disable()
    for library in imported:
        import_module(library)
    if "agenteye" in imported:
        _import_the_commands()
    gc.freeze()
    gc.enable()
    with Server(address, _Program) as server:
        print("ready", flush=True)
        while sys.stdin not in select.select([sys.stdin, server], [], [])[0]:
            server.handle_request()
            server.collect_children()
    with suppress(OSError):
        os.unlink(address)
        os.rmdir(os.path.dirname(address))
    os._exit(0)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
