"""An HTTP client parses every trusted certificate as it is made, and the tests make thousands of clients."""

import ssl
from functools import cache

_create = ssl.create_default_context
_create_once = cache(_create)


def read_each_bundle_once():
    """Clients that name the same file of certificates then share one TLS context."""

    def create(*arguments, **options):
        return (_create_once if options.get("cafile") else _create)(*arguments, **options)

    ssl.create_default_context = create
