"""Demands and a prediction from nginx's access log, beside what a real server then does. It needs Linux and two cores.

An application of many processes runs on one core, and records the CPU time of each request. nginx and the users run on
the other. All of it is on loopback, in a folder of its own: `python benchmarks/real_server.py [SECONDS [FOLDER]]`.
"""

import asyncio
import multiprocessing
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from timing import print_table

from gibbous import Refused, queueing

DEMANDS_S = {"/browse": 0.004, "/search": 0.010, "/checkout": 0.024}
MIX = (0.6, 0.3, 0.1)
USERS, LIGHT, HEAVY, WORKERS = 10, 0.4, 0.8, 32
FORMATS = {
    "1 ms": '$msec "$request" $status $request_time',
    "1 s": '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent $request_time',
}
CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{}}
http {{
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    log_format fine '{formats[0]}'; access_log {name}-0.log fine buffer=64k;
    log_format coarse '{formats[1]}'; access_log {name}-1.log coarse buffer=64k;
    keepalive_requests 1000000;
    server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://127.0.0.1:{upstream}; }} }}
}}
"""


def burn(rounds):
    total = 0
    for k in range(rounds):
        total += k * k % 7
    return total


def serve(listener, core, rounds_a_second, used):
    """One process of the application. `used` has its count and its CPU time for each endpoint."""
    os.sched_setaffinity(0, {core})
    paths, rng, before = list(DEMANDS_S), random.Random(), time.process_time()
    while True:
        connection, _ = listener.accept()
        with connection:
            path = connection.recv(4096).split()[1].decode()
            burn(int(DEMANDS_S[path] * rounds_a_second * rng.gammavariate(4, 0.25)))
            connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\nok\n")
        now = time.process_time()
        used[2 * paths.index(path)] += 1
        used[2 * paths.index(path) + 1] += now - before
        before = now


@contextmanager
def application(core):
    """Its port, and a function that gives the count and the CPU time of each endpoint so far."""
    began = time.process_time()
    burn(5_000_000)
    speed, context = 5_000_000 / (time.process_time() - began), multiprocessing.get_context("fork")
    tallies = [context.RawArray("d", 2 * len(DEMANDS_S)) for _ in range(WORKERS)]
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener, ExitStack() as stack:
        for used in tallies:
            worker = context.Process(target=serve, args=(listener, core, speed, used), daemon=True)
            worker.start()
            stack.callback(worker.terminate)
        yield listener.getsockname()[1], lambda: np.sum([list(each) for each in tallies], axis=0).reshape(-1, 2).T


@contextmanager
def nginx(folder, name, upstream):
    """Its port. It writes the logs NAME-0.log and NAME-1.log."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "nginx.conf").write_text(
        CONFIG.format(formats=[*FORMATS.values()], name=name, port=port, upstream=upstream)
    )
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    with subprocess.Popen([program, "-p", f"{folder}/", "-c", "nginx.conf", "-e", "error.log"]) as server:
        try:
            time.sleep(0.5)
            if server.poll() is not None:
                raise SystemExit(f"nginx did not start; see {folder}/error.log")
            yield port
        finally:
            server.terminate()


async def drive(port, users, think_s, seconds):
    async def user(rng):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while True:
            await asyncio.sleep(rng.expovariate(1 / think_s))
            if time.monotonic() > end:
                return writer.close()
            writer.write(f"GET {rng.choices([*DEMANDS_S], MIX)[0]} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            await reader.readuntil(b"\r\n\r\nok\n")

    end = time.monotonic() + seconds
    await asyncio.wait_for(asyncio.gather(*(user(random.Random()) for _ in range(users))), seconds + 20)


def load_test(folder, name, app, users, think_s, seconds):
    """The mean CPU time of each endpoint, and the share of the time that the core worked."""
    port, used = app
    before = used()
    with nginx(folder, name, port) as front:
        asyncio.run(drive(front, users, think_s, seconds))
    counts, cpu_s = used() - before
    return cpu_s / counts, cpu_s.sum() / seconds


def row(name, estimate, truth, scale=1e3):
    low, high = (scale * end for end in estimate.ci95)
    found = f"{scale * estimate.value:.4g} ({low:.4g} to {high:.4g})"
    return [name, found, f"{scale * truth:.4g}", f"{estimate.value / truth - 1:+.1%}"]


def compared(fit, cpu_s, users, heavy):
    yield from (
        row(f"Demand of {path}, ms", fit.demands_s[path], cpu) for path, cpu in zip(DEMANDS_S, cpu_s, strict=True)
    )
    found = fit.predict(users=users, percentiles=[95])
    steady = heavy.response_s[(heavy.arrival_s > heavy.arrival_s.min() + 1)]
    yield row("Requests a second", found.total_throughput, len(heavy) / np.ptp(heavy.arrival_s), 1)
    yield row("Mean response, ms", found.mean_response_s, steady.mean())
    yield row("p95, ms", found.overall_percentiles_s[95], np.percentile(steady, 95))


def main(seconds, folder):
    theirs, ours = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, {ours})
    mean_s = np.dot(MIX, [*DEMANDS_S.values()])
    think_s = USERS * mean_s / LIGHT - mean_s / (1 - LIGHT)
    with application(theirs) as app:
        cpu_s, light_busy = load_test(folder, "light", app, USERS, think_s, seconds)
        fit = queueing.estimate(queueing.read(folder / "light-0.log", FORMATS["1 ms"]), users=USERS)
        busy = {n: fit.predict(users=n).utilization.value for n in range(USERS, WORKERS)}
        users = min(busy, key=lambda n: abs(busy[n] - HEAVY))
        heavy_cpu_s, heavy_busy = load_test(folder, "heavy", app, users, think_s, seconds)
    heavy = queueing.read(folder / "heavy-0.log", FORMATS["1 ms"])
    print(f"{USERS} users kept the core {light_busy:.1%} busy, and {users} users {heavy_busy:.1%}.")
    print(f"CPU time of each endpoint in ms: {np.round(1e3 * cpu_s, 3)}, then {np.round(1e3 * heavy_cpu_s, 3)}.")
    for k, (step, form) in enumerate(FORMATS.items()):
        try:
            # Stamps of a whole second cannot show the cores.
            fit = queueing.estimate(queueing.read(folder / f"light-{k}.log", form), k or None, users=USERS)
            print(f"\nStamps in steps of {step}: {fit}")
            print_table(
                ["Figure", "From the light load's log", "Measured", "Error"], compared(fit, cpu_s, users, heavy)
            )
        except Refused as refusal:
            print(f"\nStamps in steps of {step} were refused: {refusal}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        kept = tempfile.mkdtemp(dir=sys.argv[2]) if sys.argv[2:] else scratch
        main(float(sys.argv[1]) if sys.argv[1:] else 75, Path(kept).resolve())
