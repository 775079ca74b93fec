"""usage: rpc.py serve PORTFILE TOKEN | rpc.py call HOST:PORT

A gRPC server that repeats a right token, and a client that sends $TOKEN in each kind of call.
"""
import concurrent.futures
import os
import pathlib
import queue
import sys

import grpc


def serve(port_file, token):
    def greet(request, context):
        metadata = dict(context.invocation_metadata())
        if metadata.get("authorization") != "Bearer " + token or metadata.get("key-bin") != token.encode():
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "stranger")
        if request == b"fail":
            context.abort(grpc.StatusCode.NOT_FOUND, token)
        context.set_trailing_metadata([("heard", token), ("heard-bin", token.encode())])
        return request.replace(b"?", token.encode())

    server = grpc.server(concurrent.futures.ThreadPoolExecutor(), compression=grpc.Compression.Gzip)
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test", {
        "one": grpc.unary_unary_rpc_method_handler(greet),
        "down": grpc.unary_stream_rpc_method_handler(lambda request, context: (greet(request, context) for _ in range(3))),
        "up": grpc.stream_unary_rpc_method_handler(lambda requests, context: greet(b"".join(requests), context)),
        "both": grpc.stream_stream_rpc_method_handler(lambda requests, context: (greet(r, context) for r in requests)),
    })])
    pair = pathlib.Path("key.pem").read_bytes(), pathlib.Path("cert.pem").read_bytes()
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
    server.start()
    pathlib.Path(port_file).write_text(f"{port}\n")
    server.wait_for_termination()


def call(address):
    token, stars = os.environ["TOKEN"], b"*" * 40
    channel = grpc.secure_channel(address, grpc.ssl_channel_credentials())
    options = {"metadata": [("authorization", "Bearer " + token), ("key-bin", token.encode())], "timeout": 120}
    one = channel.unary_unary("/test/one")

    answer, ended = one.with_call(b"<?>", **options)
    assert answer == b"<" + stars + b">", answer
    assert dict(ended.trailing_metadata())["heard"] == stars.decode(), ended.trailing_metadata()
    assert dict(ended.trailing_metadata())["heard-bin"] == stars, ended.trailing_metadata()
    # These are large enough to come compressed.
    assert one(b"x" * 2_000_000, **options) == b"x" * 2_000_000
    assert one(b"x" * 9000 + b"?", **options) == b"x" * 9000 + stars
    assert list(channel.unary_stream("/test/down")(b"?", **options)) == [stars] * 3
    assert channel.stream_unary("/test/up")(iter([b"a", b"?"]), **options) == b"a" + stars

    # Each answer must come before the next request goes. One ends as the token begins.
    requests = queue.Queue()
    answers = channel.stream_stream("/test/both")(iter(requests.get, None), **options)
    for request in [b"%x" % digit for digit in range(16)] + [b"?"]:
        requests.put(request)
        assert next(answers) == request.replace(b"?", stars)
    requests.put(None)
    assert not list(answers)

    for request, given, want in (b"fail", options, ("NOT_FOUND", stars.decode())), (b"", {}, ("UNAUTHENTICATED", "stranger")):
        error = one.future(request, **given).exception()
        assert (error.code().name, error.details()) == want, error
    print("all calls work")


{"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
