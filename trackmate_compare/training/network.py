"""The light CNN in torch: its layers, its training loop, and its exchange with ONNX."""

from collections import OrderedDict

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

_BATCH = 128
_SHIFT_WEIGHT = 2.0
_OPSET, _IR_VERSION = 17, 8


def light_cnn() -> nn.Sequential:
    """Return the network, untrained. It gives the log odds of a spot, and its y and x shifts."""
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(PATCH_SHAPE[0], 32, 5),
            pool1=nn.MaxPool2d(2),
            relu1=nn.ReLU(),
            conv2=nn.Conv2d(32, 48, 5),
            relu2=nn.ReLU(),
            flatten=nn.Flatten(),
            dense1=nn.Linear(192, 96),
            relu3=nn.ReLU(),
            dense2=nn.Linear(96, 3),
        )
    )


def fit(
    examples: Examples, *, start: bytes | None, steps: int, learning_rate: float, seed: int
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
    """
    device = "cuda" if torch.cuda.is_available() else "cpu"
    random = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = from_onnx(start) if start else light_cnn()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, steps, pct_start=0.15)
    threads = torch.get_num_threads()
    # With more threads the weights would depend on their number, and on a busy machine these
    # small batches would run many times slower.
    torch.set_num_threads(1)
    try:
        for _ in with_progress(range(steps), "Training", steps):
            batch = examples.where(random.integers(len(examples.is_spot), size=_BATCH))
            batch = batch.reoriented(*random.integers(2, size=3))
            patches, is_spot, shifts = (
                torch.from_numpy(np.ascontiguousarray(part)).to(device).float() for part in batch
            )
            outputs = network(patches.contiguous(memory_format=torch.channels_last))
            misses = nn.functional.smooth_l1_loss(
                outputs[:, 1:], shifts, reduction="none", beta=0.1
            )
            loss = nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], is_spot)
            loss += _SHIFT_WEIGHT * (is_spot * misses.sum(dim=1)).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    finally:
        torch.set_num_threads(threads)
    return to_onnx(network.cpu())


def to_onnx(network: nn.Sequential) -> bytes:
    """Write the network as ONNX, with the weights under torch's names."""
    operators: dict[type, tuple[str, dict]] = {
        nn.Conv2d: ("Conv", {}),
        nn.MaxPool2d: ("MaxPool", {"kernel_shape": [2, 2], "strides": [2, 2]}),
        nn.ReLU: ("Relu", {}),
        nn.Flatten: ("Flatten", {}),
        nn.Linear: ("Gemm", {"transB": 1}),
    }
    nodes, previous = [], "patches"
    for name, layer in network.named_children():
        operator, attributes = operators[type(layer)]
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
