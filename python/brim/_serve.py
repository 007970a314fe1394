"""What ``brim serve`` runs. The arguments are a host and a port."""

import signal
import sys


def main(host: str, port: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C during a slow start needs no traceback.
    try:
        from .integrations.prometheus import Collector
    except ModuleNotFoundError as error:
        sys.exit(f"brim: {error}")
    from prometheus_client import CollectorRegistry, start_http_server

    collector = Collector()
    registry = CollectorRegistry()
    registry.register(collector)
    collector.collect()  # A driver that is slow to start would make the first scrape time out.

    stop = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop)  # before the server's threads inherit the mask
    shown = f"[{host}]" if ":" in host else host
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        where = f"{shown}:{port}"
        sys.exit(f"brim: cannot listen on {where!r}: {error}. Choose another with --listen.")
    print(f"brim: serving http://{shown}:{server.server_port}/metrics", file=sys.stderr)
    signal.sigwait(stop)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
