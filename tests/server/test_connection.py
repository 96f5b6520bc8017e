"""No client can make a connection hold or wait without bound, and odd but lawful HTTP is served."""

import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

from fitline.limits import MIB
from fitline.settings import Settings
from tests.api.helpers import eventually, fit, generate, ok, refused, start_endless_job
from tests.conftest import FITLINE, Server
from tests.server.wire import ROW, assert_price, connect, predictions_flowing, request

HEALTH = request("/healthz", b"", method="GET")
OFFER = "Connection: Upgrade\r\nUpgrade: {}\r\n"
HEAD_BYTES = 64 * 1024


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Every wait on a client is one second, and one unread large answer leaves no room for another."""
    limits = {"max_head_seconds": 1, "max_silence_seconds": 1, "keep_alive_seconds": 1, "max_buffered_bytes": 16 * MIB}
    with closing(Server(tmp_path_factory.mktemp("server"), store="memory", **limits)) as server:
        server.start().client.headers["Connection"] = "close"
        fit(server.client, name="prices")
        yield server


@pytest.fixture
def wire(service):
    with connect(service) as wire:
        yield wire


@pytest.fixture(scope="module")
def large_request(service):
    """Its answer is far more than the kernel's buffers hold."""
    dataset = generate(service.client, n_rows=100_000, n_features=9)
    return f"/datasets/{dataset}/rows?limit=100000"


def resident_bytes(server):
    return psutil.Process(server.process.pid).memory_info().rss


@pytest.mark.parametrize(
    ("start", "filler", "status"),
    [
        (b"GET /", b"a", 414),
        (b"GET / HTTP/1.1\r\nCookie: ", b"a", 431),
        (b"GET / HTTP/1.1\r\n", b"a: b\r\n", 431),
        (b"", b"\r\n", 431),
        (b"POST /datasets HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nTrailer: ", b"a", 431),
    ],
    ids=["url", "one header", "many headers", "blank lines", "trailer"],
)
def test_an_endless_head_is_refused_in_bounded_memory(service, wire, start, filler, status):
    before = resident_bytes(service)
    with predictions_flowing(service), suppress(ConnectionError):
        wire.send(start + filler * (50 * MIB // len(filler)))
    problem = refused(wire.answer(), status, "FITLINE_MAX_HEAD_BYTES")
    assert resident_bytes(service) < before + 25 * MIB
    assert problem["request_id"] in [line.get("request_id") for line in service.log()]


@pytest.mark.parametrize("packets", [1, 7])
@pytest.mark.parametrize(("padding", "status"), [(HEAD_BYTES - 200, 200), (HEAD_BYTES, 431)])
def test_the_head_limit_holds_however_the_head_arrives(wire, packets, padding, status):
    sent = request(extra=f"Cookie: {'a' * padding}\r\n", body=ROW + b" " * 100_000)
    step = len(sent) // packets + 1
    for start in range(0, len(sent), step):
        wire.send(sent[start : start + step])
        time.sleep(0.01)
    assert wire.answer().status_code == status


def test_a_head_that_trickles_gets_408(wire):
    assert_price(wire.ask(request()))
    wire.send(b"GET / HTTP/1.1\r\nCookie: ")
    wire.socket.settimeout(0.1)
    for _ in range(200):
        with suppress(TimeoutError):
            wire.socket.recv(1, socket.MSG_PEEK)
            break
        wire.send(b"a")
    refused(wire.answer(), 408, "FITLINE_MAX_HEAD_SECONDS")


def test_silent_and_idle_connections_are_closed_without_a_word(service, wire):
    with connect(service) as idle, connect(service) as half_sent:
        assert_price(idle.ask(request()))
        refused(half_sent.ask(request("/nowhere")[:-1]), 404)
        assert all(each.has_ended() for each in (wire, idle, half_sent))


def test_keep_alive_outlasts_that_of_proxies():
    assert Settings.model_fields["keep_alive_seconds"].default > 120  # Caddy's, which is longer than Traefik's.


def test_a_small_body_that_never_comes_gets_408(service):
    with ExitStack() as stack:
        wires = []
        for path in ("/models/prices/predict", "/datasets", "/fit"):
            for missing in (1, len(ROW)):
                wires.append(stack.enter_context(connect(service)))
                wires[-1].send(request(path)[:-missing])
        for wire in wires:
            refused(wire.answer(), 408, "FITLINE_MAX_SILENCE_SECONDS")


@pytest.mark.parametrize("extra", ["", "Connection: close\r\n"])
def test_a_client_that_stops_reading_is_dropped_and_its_answer_freed(service, wire, large_request, extra):
    wire.send(request(large_request, b"", extra, "GET"))
    assert wire.socket.recv(12) == b"HTTP/1.1 200"
    own_port = wire.socket.getsockname()[1]
    server = psutil.Process(service.process.pid)
    with predictions_flowing(service):
        eventually(lambda: not any(each.raddr and each.raddr.port == own_port for each in server.net_connections()), 20)
    with pytest.raises(ConnectionResetError):
        wire.incoming.read()
    assert service.client.get(large_request).status_code == 200


def test_a_slow_reader_gets_all_of_its_answer(wire, large_request):
    wire.send(request(large_request, b"", "Connection: close\r\n", "GET"))
    received = b""
    for _ in range(6):
        received += wire.incoming.read(2 * MIB)
        time.sleep(0.4)
    rest = wire.incoming.read()
    assert len(rest) > 4 * MIB
    assert rest.endswith(b'"n_rows":100000}')


@pytest.mark.parametrize("protocol", ["h2c", "websocket", "TLS/1.2, HTTP/2.0"])
def test_an_offer_to_upgrade_is_declined_and_the_body_kept(wire, protocol):
    offer = OFFER.format(protocol)
    chunked = f"POST /models/prices/predict HTTP/1.1\r\n{offer}Transfer-Encoding: chunked\r\n\r\n".encode()
    chunked += b"%x\r\n%b\r\n0\r\n\r\n" % (len(ROW), ROW)
    last = request(extra=offer.replace("Upgrade\r\n", "Upgrade, close\r\n"))
    wire.send(request(extra=offer) + chunked + request("/healthz", b"", offer, "GET") + last)
    assert_price(wire.answer())
    assert_price(wire.answer())
    ok(wire.answer())
    assert_price(wire.answer())
    assert wire.has_ended()


def test_requests_are_answered_in_order_wherever_packets_end(wire):
    chance = random.Random(0)
    for _ in range(20):
        areas = chance.sample(range(50, 150), 5)
        offers = chance.choices(["", OFFER.format("websocket")], k=5)
        bodies = [b'[{"area": %d, "rooms": 2}]' % area for area in areas]
        sent = b"".join(request(body=body, extra=offer) for body, offer in zip(bodies, offers, strict=True))
        cuts = sorted(chance.sample(range(len(sent)), 6))
        for start, end in zip([0, *cuts], [*cuts, len(sent)], strict=True):
            wire.send(sent[start:end])
            time.sleep(0.001)
        assert [ok(wire.answer())["predictions"][0] for _ in areas] == pytest.approx([20 + 2 * area for area in areas])


def test_a_long_request_behind_a_shortcut_answer_outlasts_the_keep_alive(service, wire):
    job = start_endless_job(service.client)
    for _ in range(5):  # Work takes the shortcut once it has proved quick.
        wire.ask(request())
    try:
        assert_price(wire.ask(request() + request(f"/jobs/{job}?wait=2.5", b"", method="GET")))
        assert ok(wire.answer())["id"] == job
    finally:
        service.client.post(f"/jobs/{job}/cancel")


def test_a_pipeline_that_is_never_read_takes_bounded_memory(service, wire):
    before = resident_bytes(service)
    wire.socket.settimeout(2)
    with predictions_flowing(service), pytest.raises((TimeoutError, ConnectionError)):
        wire.send(HEALTH * 1_000_000)
    assert resident_bytes(service) < before + 50 * MIB


def test_unread_pipelines_hold_few_parsed_requests_each(service):
    before = resident_bytes(service)
    with ExitStack() as stack:
        for _ in range(40):
            wire = stack.enter_context(connect(service))
            wire.send(request("/docs", b"", method="GET") + HEALTH * 4000)
            wire.socket.recv(1)
        assert resident_bytes(service) < before + 50 * MIB


@pytest.mark.parametrize("seed", range(3))
def test_a_long_pipeline_of_all_sizes_and_chunkings_is_answered_in_order(wire, seed):
    rng = random.Random(seed)
    sent = []
    for number in range(150):
        body = ROW + b" " * rng.choice([0, 0, 0, 3000, 40_000, 300_000])
        extra = f"X-Request-ID: {number}\r\n"
        if rng.random() < 0.7:
            sent.append(request(body=body, extra=extra))
            continue
        step = rng.choice([1, 7, 5000]) if len(body) < 50_000 else 5000
        parts = [*(body[start : start + step] for start in range(0, len(body), step)), b""]
        head = request(body=b"", extra=extra).replace(b"Content-Length: 0", b"Transfer-Encoding: chunked")
        sent.append(head + b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in parts))
    with ThreadPoolExecutor(1) as sender:
        sender.submit(wire.send, b"".join(sent))
        for number in range(len(sent)):
            assert_price(answer := wire.answer())
            assert answer.headers["x-request-id"] == str(number)


@pytest.mark.parametrize(
    "sent",
    [
        b"hello\r\n\r\n",
        b"CONNECT localhost:1 HTTP/1.1\r\n\r\n",
        "GET /é HTTP/1.1\r\n\r\n".encode(),
        b"GET http://localhost HTTP/1.1\r\n\r\n",
        b"GET http://localhost:99999/ HTTP/1.1\r\n\r\n",
        b"POST /fit HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nnonsense\r\n",
    ],
)
def test_what_is_not_http_gets_a_problem_document(wire, sent):
    refused(wire.ask(sent), 400, "malformed_request")
    assert wire.has_ended()


def test_a_refusal_waits_for_the_answers_before_it(wire):
    wire.send(HEALTH * 2 + b"hello\r\n\r\n")
    assert [wire.answer().status_code for _ in range(3)] == [200, 200, 400]


def with_file_limit(option):
    return ["sh", "-c", f'ulimit {option} && exec "$@"', "sh", *FITLINE]


@pytest.fixture
def many_sockets():
    own = psutil.Process()
    before = own.rlimit(psutil.RLIMIT_NOFILE)
    own.rlimit(psutil.RLIMIT_NOFILE, (max(before[0], 4096), before[1]))
    with ExitStack() as stack:
        yield lambda server, count: [stack.enter_context(connect(server)) for _ in range(count)]
    own.rlimit(psutil.RLIMIT_NOFILE, before)


def test_more_silent_sockets_than_descriptors_leave_the_service_working(start_server, many_sockets):
    server = start_server(command=with_file_limit("-n 1024"), max_head_seconds=600)
    fit(server.client, name="prices")
    with predictions_flowing(server):
        many_sockets(server, 1100)
        for stalled in many_sockets(server, 1100):
            with suppress(ConnectionError):
                stalled.send(request()[:-1])
    with connect(server) as wire:
        ok(wire.ask(request("/datasets")), 201)


def test_a_low_soft_limit_on_files_is_raised(start_server, many_sockets):
    wires = many_sockets(start_server(command=with_file_limit("-Sn 256"), store="memory", max_head_seconds=600), 400)
    assert {wire.ask(HEALTH).status_code for wire in wires} == {200}


def test_requests_at_work_are_never_dropped_to_make_room(start_server, many_sockets):
    server = start_server(command=with_file_limit("-n 128"), store="memory")
    job = start_endless_job(server.client)
    waiting = []
    for _ in range(128):
        (wire,) = many_sockets(server, 1)
        first = wire.ask(HEALTH + request(f"/jobs/{job}?wait=100", b"", method="GET"))
        if first.status_code != 200:
            break
        waiting.append(wire)
    refused(first, 503, "open files")
    server.process.terminate()  # It ends the waits.
    assert {ok(wire.answer())["id"] for wire in waiting} == {job}
