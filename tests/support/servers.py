"""The web server on a free port of loopback, in a thread, and a plain client for it."""

import contextlib
import http.client
import json
import threading
import time
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from sampan._server import listening, loading
from sampan._server.access import Access
from sampan._server.app import Service
from sampan._server.limits import Limits
from sampan._server.predict import Predictor

PATIENCE = 60  # seconds, after which a test has hung


def wait_until(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.005)


def schema_of(message):
    """Return the schema of a request or a response in OpenAPI."""
    return message["content"]["application/json"]["schema"]


class Client:
    def __init__(self, port, service=None):
        self.port, self.url, self.service = port, f"http://127.0.0.1:{port}", service

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def send(self, path, body=None, headers=(), method=None):
        """Start a request, and return the connection for `receive`. A dict is sent as JSON."""
        connection = self.connect()
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, dict(headers))
        return connection

    @staticmethod
    def receive(connection):
        with contextlib.closing(connection):
            response = connection.getresponse()
            text = response.read().decode()
        is_json = response.headers["Content-Type"] == "application/json"
        return SimpleNamespace(
            status=response.status,
            headers=response.headers,
            text=text,
            json=json.loads(text) if is_json else None,
        )

    def ask(self, *arguments, **options):
        return self.receive(self.send(*arguments, **options))

    def predict(self, inputs, **more):
        response = self.ask("/predict", {"inputs": inputs, **more})
        assert response.status == 200, response.text
        return response.json["outputs"]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.ask("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            one.value
            for one in samples
            if one.name == name and labels.items() <= one.labels.items()
        )

    def wait_for_queue(self, count):
        wait_until(lambda: self.metric("sampan_queued_requests") == count)


@contextlib.contextmanager
def serving(model, access=None, name="model", **limits):
    """Serve a file, a folder or a Predictor."""
    loaded = (model, None) if isinstance(model, Predictor) else loading.load(str(model), None)
    service = Service(name, *loaded, access or Access(), Limits(**limits))
    server = listening.server_of(service.app)
    with listening.Address.resolve("127.0.0.1", 0).bind() as listener:
        listener.listen()
        client = Client(listener.getsockname()[1], service)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield client
        finally:
            server.should_exit = True
            thread.join(PATIENCE)
