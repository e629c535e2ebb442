"""The Bayesian network that scores a pair of tracklets, and its table of posteriors."""

import io
import tomllib
import warnings
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from trackers import models
from trackers.errors import SpotlinkError

FORMAT_VERSION = 1
ANSWER = "connect"
YES_NO = ("yes", "no")
EVIDENCE = {
    "order": YES_NO,
    "overlap": YES_NO,
    "gap": ("0", "1", "2", "3", "more", "beyond"),
    "coordinates": ("1", "2", "3", "4", "5", "beyond"),
    "orientation": ("similar", "different"),
    "speed": ("similar", "different"),
    "intensity": ("similar", "different"),
}
"""The observed nodes and their states, in the order of the posterior table's axes."""
MAY_BE_UNKNOWN = ("gap", "orientation", "speed", "intensity")
"""These axes have one more entry, for when the node is not observed."""

# The joint distribution doubles in size with each node.
_MAX_NODES = 12

Probability = Annotated[float, Field(ge=0, le=1)]


class Node(BaseModel):
    """A yes-or-no node: the probability of yes, by its parents' states with spaces between."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    parents: list[str] = Field(min_length=1)
    table: dict[str, Probability]


class Network(BaseModel):
    """A topology with its tables, laid out as in the file."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    spotlink_network: int
    evidence: dict[str, dict[str, Probability]]
    nodes: dict[str, Node] = Field(max_length=_MAX_NODES)

    @classmethod
    def load(cls, path: Path | None = None) -> Self:
        """Return the network in a TOML file, or else the shipped one."""
        content = models.users_own(path) if path else models.shipped(models.NETWORK)
        try:
            stored = tomllib.loads(content.decode("utf-8-sig"))
            version = stored.get("spotlink_network")
            if isinstance(version, int) and version > FORMAT_VERSION:
                raise SpotlinkError(f"{path} is from a newer spotlink. Upgrade to read it.")
            return cls.model_validate(stored)
        except ValidationError as error:
            fault = error.errors()[0]
            parts = [".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")]
            reason = ": ".join(filter(None, parts))
        except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
            reason = f"it is not TOML in UTF-8 ({error})"
        raise SpotlinkError(
            f"Cannot use the network {path}: {reason}. For a valid one to compare it with, "
            "run spotlink train -o network.toml."
        )

    def rows(self, name: str) -> list[str]:
        """Return the keys of a node's table, with the last parent changing fastest."""
        states = (_states(parent) for parent in self.nodes[name].parents)
        return [" ".join(combination) for combination in product(*states)]

    def to_pgmpy(self) -> Any:
        """Return the network as a ``pgmpy.models.DiscreteBayesianNetwork``."""
        from pgmpy.factors.discrete import TabularCPD
        from pgmpy.models import DiscreteBayesianNetwork

        model = DiscreteBayesianNetwork()
        model.add_nodes_from([*self.evidence, *self.nodes])
        for name, shares in self.evidence.items():
            prior = np.array([[shares[state]] for state in EVIDENCE[name]])
            names = {name: list(EVIDENCE[name])}
            model.add_cpds(TabularCPD(name, len(prior), prior / prior.sum(), state_names=names))
        for name, node in self.nodes.items():
            model.add_edges_from((parent, name) for parent in node.parents)
            yes = np.array([node.table[row] for row in self.rows(name)])
            names = {other: list(_states(other)) for other in (name, *node.parents)}
            sizes = [len(names[parent]) for parent in node.parents]
            model.add_cpds(TabularCPD(name, 2, [yes, 1 - yes], node.parents, sizes, names))
        return model

    def joint(self, *nodes: str) -> np.ndarray:
        """Ask pgmpy for the distribution over all of `EVIDENCE` and then `nodes`, an axis each."""
        # pgmpy warns of its own deprecated modules as it imports them.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            from pgmpy.inference import VariableElimination

        present = [name for name in EVIDENCE if name in self.evidence] + list(nodes)
        factor = VariableElimination(self.to_pgmpy()).query(present, show_progress=False)
        values = factor.values.transpose([factor.variables.index(name) for name in present])
        # Evidence that the network leaves out is independent of the rest.
        for axis, (name, states) in enumerate(EVIDENCE.items()):
            if name not in self.evidence:
                values = np.stack([values / len(states)] * len(states), axis)
        return values

    def posterior(self) -> np.ndarray:
        """Return the probability of `ANSWER` for every combination of evidence, known or not."""
        joint = with_unknowns(self.joint(ANSWER))
        return joint[..., 0] / joint.sum(axis=-1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, shares in self.evidence.items():
            if name not in EVIDENCE:
                raise ValueError(f"{name!r} is not evidence; choose from {', '.join(EVIDENCE)}")
            if set(shares) != set(EVIDENCE[name]) or min(shares.values()) == 0:
                raise ValueError(f"{name} needs a share above 0 for {', '.join(EVIDENCE[name])}")
        if ANSWER not in self.nodes:
            raise ValueError(f"it has no node {ANSWER!r}")
        for name in self.nodes:
            self._check_node(name)
        try:
            TopologicalSorter({name: node.parents for name, node in self.nodes.items()}).prepare()
        except CycleError as error:
            raise ValueError(f"{' -> '.join(error.args[1])} is a loop") from None
        return self

    def _check_node(self, name: str) -> None:
        node = self.nodes[name]
        if name in EVIDENCE:
            raise ValueError(f"{name} is evidence, so it cannot have a table")
        for parent in node.parents:
            if parent not in self.evidence and parent not in self.nodes:
                raise ValueError(f"{name} has the parent {parent!r}, which is not defined")
            if node.parents.count(parent) > 1:
                raise ValueError(f"{name} has the parent {parent!r} twice")
        rows = self.rows(name)
        if missing := [row for row in rows if row not in node.table]:
            raise ValueError(f'the table of {name} has no row "{missing[0]}"')
        if extra := sorted(set(node.table) - set(rows)):
            raise ValueError(f'the row "{extra[0]}" does not fit the parents of {name}')


def with_unknowns(joint: np.ndarray) -> np.ndarray:
    """Append, along each axis that `MAY_BE_UNKNOWN`, the sum over that node's states."""
    for name in MAY_BE_UNKNOWN:
        axis = list(EVIDENCE).index(name)
        joint = np.concatenate([joint, joint.sum(axis, keepdims=True)], axis)
    return joint


def posterior_table(path: Path | None = None) -> np.ndarray:
    """Return `Network.posterior` for a file's network, or else for the shipped one.

    Importing pgmpy takes seconds, so its answer for the shipped network ships too.
    """
    if path is None or (network := Network.load(path)) == Network.load():
        return np.load(io.BytesIO(models.shipped(models.POSTERIOR)))
    return _computed_once(network.model_dump_json())


@lru_cache(maxsize=8)
def _computed_once(network: str) -> np.ndarray:
    return Network.model_validate_json(network).posterior()


def _states(name: str) -> tuple[str, ...]:
    return EVIDENCE.get(name, YES_NO)
