"""The light CNN in torch: its layers, its training loop, and its exchange with ONNX."""

import math
from collections import OrderedDict
from typing import Any

import numpy as np

from trackers.detection.cnn import FORMAT_VERSION, PATCH_SHAPE, VERSION_KEY
from trackers.errors import SpotlinkError
from trackers.runtime import with_progress
from trackmate_compare.training.examples import Examples

try:
    import onnx
    import torch
    from onnx import helper, numpy_helper
    from torch import nn
except ImportError as error:
    raise SpotlinkError(
        f'Training the CNN needs {error.name}. In the clone, run: pip install ".[train]"'
    ) from error

_BATCH = 256
_SHIFT_WEIGHT = 2.0
_WARM_UP_STEPS, _COOLING_SHARE = 100, 0.7
_MOMENTUM, _DECAY = 0.95, 0.02
# Adam's learning rate, as a share of Muon's.
_ADAM_SHARE = 0.5
_OPSET, _IR_VERSION = 17, 8


def light_cnn() -> nn.Sequential:
    """Return the network, untrained. It gives the log odds of a spot, and its y and x shifts."""
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(PATCH_SHAPE[0], 32, 4, stride=2),
            relu1=nn.ReLU(),
            conv2=nn.Conv2d(32, 48, 3),
            pool=nn.MaxPool2d((2, 2), stride=(1, 1)),
            relu2=nn.ReLU(),
            flatten=nn.Flatten(),
            dense1=nn.Linear(48 * 4 * 4, 128),
            relu3=nn.ReLU(),
            dense2=nn.Linear(128, 3),
        )
    )


def fit(
    examples: Examples,
    *,
    start: bytes | None,
    steps: int,
    learning_rate: float,
    seed: int,
    others_kept: float = 1.0,
) -> bytes:
    """Train the network, on a GPU if there is one, and return it as an ONNX file's contents.

    Parameters
    ----------
    examples : Examples
    start : bytes or None
        A trained network to fine-tune, or None to start from random weights.
    steps : int
        Batches to learn from.
    learning_rate : float
        At its peak.
    seed : int
    others_kept : float
        The share of the candidates without a spot that is in `examples`. The odds allow for it.
    """
    device = "cuda" if torch.cuda.is_available() else "cpu"
    random = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = from_onnx(start) if start else light_cnn()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = _Optimiser(network)
    threads = torch.get_num_threads()
    # With more threads the weights would depend on their number, and on a busy machine these
    # small batches would run many times slower.
    torch.set_num_threads(1)
    try:
        for step in with_progress(range(steps), "Training", steps):
            batch = examples.where(random.integers(len(examples.is_spot), size=_BATCH))
            batch = batch.reoriented(*random.integers(2, size=3))
            patches, is_spot, shifts = (
                torch.from_numpy(np.ascontiguousarray(part)).to(device).float() for part in batch
            )
            outputs = network(patches.contiguous(memory_format=torch.channels_last))
            misses = nn.functional.smooth_l1_loss(
                outputs[:, 1:], shifts, reduction="none", beta=0.1
            )
            log_odds = outputs[:, 0] - math.log(others_kept)
            loss = nn.functional.binary_cross_entropy_with_logits(log_odds, is_spot)
            loss += _SHIFT_WEIGHT * (is_spot * misses.sum(dim=1)).mean()
            network.zero_grad()
            loss.backward()
            pace = min(1, (step + 1) / _WARM_UP_STEPS, (1 - step / steps) / _COOLING_SHARE)
            optimiser.step(pace * learning_rate)
    finally:
        torch.set_num_threads(threads)
    return to_onnx(network.cpu())


class _Optimiser:
    """Muon (Jordan et al.) for the hidden layers' weights, and Adam for the rest.

    It needs far fewer batches here than Adam alone. torch's own Muon takes no convolutions.
    """

    def __init__(self, network: nn.Sequential) -> None:
        *hidden, last_weight, last_bias = network.parameters()
        self._momenta = [(each, torch.zeros_like(each)) for each in hidden if each.ndim > 1]
        rest = [*(each for each in hidden if each.ndim == 1), last_weight, last_bias]
        self._adam = torch.optim.Adam(rest, fused=True)

    def step(self, rate: float) -> None:
        """Move the weights down their gradients."""
        self._adam.param_groups[0]["lr"] = _ADAM_SHARE * rate
        self._adam.step()
        with torch.no_grad():
            for weight, momentum in self._momenta:
                assert weight.grad is not None
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                direction = _orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                weight.mul_(1 - rate * _DECAY).sub_(direction.view(weight.shape), alpha=rate)


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """Bring a wide matrix's singular values near 1, by Newton-Schulz steps."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


def to_onnx(network: nn.Sequential) -> bytes:
    """Write the network as ONNX, with the weights under torch's names."""
    operators = {
        nn.Conv2d: "Conv",
        nn.MaxPool2d: "MaxPool",
        nn.ReLU: "Relu",
        nn.Flatten: "Flatten",
        nn.Linear: "Gemm",
    }
    nodes, previous = [], "patches"
    for name, layer in network.named_children():
        operator = operators[type(layer)]
        attributes: dict[str, Any] = {"transB": 1} if isinstance(layer, nn.Linear) else {}
        if isinstance(layer, nn.Conv2d | nn.MaxPool2d):
            attributes = {"kernel_shape": layer.kernel_size, "strides": layer.stride}
        weights = [f"{name}.{key}" for key in layer.state_dict()]
        nodes.append(helper.make_node(operator, [previous, *weights], [name], **attributes))
        previous = name
    graph = helper.make_graph(
        nodes,
        "light_cnn",
        [helper.make_tensor_value_info("patches", onnx.TensorProto.FLOAT, ["n", *PATCH_SHAPE])],
        [helper.make_tensor_value_info(previous, onnx.TensorProto.FLOAT, ["n", 3])],
        [numpy_helper.from_array(v.numpy(), key) for key, v in network.state_dict().items()],
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    helper.set_model_props(model, {VERSION_KEY: FORMAT_VERSION})
    return model.SerializeToString()


def from_onnx(content: bytes) -> nn.Sequential:
    """Read back what `to_onnx` wrote."""
    stored = onnx.load_from_string(content).graph.initializer
    network = light_cnn()
    network.load_state_dict({w.name: torch.tensor(numpy_helper.to_array(w)) for w in stored})
    return network
