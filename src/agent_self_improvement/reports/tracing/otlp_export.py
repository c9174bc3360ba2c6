"""Sends spans over OTLP. The SDK reads only the process's own variables, so those of `.env` are handed to it."""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote

from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.util.re import parse_env_headers


def create_provider(endpoint: str, agent: str, environment: Mapping[str, str]) -> TracerProvider:
    pairs = (pair.partition("=") for pair in environment.get("OTEL_RESOURCE_ATTRIBUTES", "").split(","))
    attributes = {name.strip(): unquote(value.strip()) for name, equals, value in pairs if equals}
    attributes["service.name"] = environment.get("OTEL_SERVICE_NAME") or attributes.get("service.name", agent)
    provider = TracerProvider(resource=Resource.create(attributes))
    provider.add_span_processor(BatchSpanProcessor(_exporter(endpoint, environment)))
    return provider


def _exporter(endpoint: str, environment: Mapping[str, str]) -> OTLPSpanExporter:
    def option(name: str) -> str:
        general = environment.get(f"OTEL_EXPORTER_OTLP_{name}", "")
        return (environment.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or general).strip()

    timeout = None
    with suppress(ValueError):  # The standard has an unreadable value ignored.
        timeout = float(option("TIMEOUT"))
    return OTLPSpanExporter(
        endpoint,
        certificate_file=option("CERTIFICATE") or None,
        client_key_file=option("CLIENT_KEY") or None,
        client_certificate_file=option("CLIENT_CERTIFICATE") or None,
        headers=parse_env_headers(option("HEADERS"), liberal=True),
        timeout=timeout,
        compression=next((each for each in Compression if each.value == option("COMPRESSION").lower()), None),
    )
