"""Language models behind one port. `connect` gives an `Endpoint`; see docs/providers.md.

route       which server, model and key the user means (from `catalog`)
endpoint    one request: attempts, back-off, usage and cost
wire        what the formats share; `responses`, `chat` and `messages` are the formats
transport   HTTP; `sse` splits a stream into events; `faults` says what an error means
prices      rate cards, which `rate_card` works out in a process of its own
"""

from fibona.models.catalog import APIS, KEY_VARIABLES, PROVIDERS, Provider, keys_in
from fibona.models.endpoint import Endpoint, connect

__all__ = ["APIS", "KEY_VARIABLES", "PROVIDERS", "Endpoint", "Provider", "connect", "keys_in"]
