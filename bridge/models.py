"""Writing trained models: the CNN as ONNX, and the Bayesian network as TOML."""

from bridge.files import PathLike, atomic_output
from trackers import models
from trackers.linking.bn_network import Network

CLASSIFIER_SUFFIX = ".onnx"
NETWORK_SUFFIX = ".toml"

_HEADER = "# A Bayesian network for spotlink's bn linker. Use it with --network FILE.\n"


def network_file(network: Network) -> bytes:
    """Return a network as the contents of its file. The shipped one comes with its comments."""
    import tomli_w

    if network == Network.load():
        return models.shipped(models.NETWORK)
    return (_HEADER + tomli_w.dumps(network.model_dump())).encode()


def write_model(content: bytes, path: PathLike) -> None:
    """Write a model's file, whole or not at all."""
    with atomic_output(path) as temporary:
        temporary.write_bytes(content)
