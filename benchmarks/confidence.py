"""Is `auto`'s confidence calibrated? With --fit, prints new weights for its correction instead.

The weights are fitted on the scenes of seeds 0 to 79, and checked on those of seeds 1000 to 1059.
"""

import argparse
from unittest import mock

import numpy as np
import pandas as pd
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit

import spotlink
from trackers.linking import confidence
from trackers.linking.assignment import best_matching
from trackers.linking.gating import nearby_pairs

GATE = 3.0


def random_scene(seed: int) -> tuple[spotlink.Movie, spotlink.Result]:
    """Simulate a movie of random motion, density, brightness, spot size and background."""
    random = np.random.default_rng(seed)
    kind = random.choice(["brownian", "brownian", "switching", "directed", "spinning-disk"])
    options = {"step": random.uniform(0.5, 2)} if kind == "brownian" else {}
    if kind != "spinning-disk":
        options |= {
            "density": random.choice(["low", "mid", "mid", "high"]),
            "snr": 1.5 * 5 ** random.random(),
            "sigma": 3 ** random.random(),
            "brightness_spread": random.choice([0, 0.15, 0.3]),
            "blinking": random.choice([0, 0.02]),
        }
    return spotlink.simulate(str(kind), size=160, frames=40, seed=seed, **options)


def judged_links(seed: int) -> pd.DataFrame:
    """Track a scene; return each link's features and confidence, and whether it is right."""
    movie, truth = random_scene(seed)
    with mock.patch.object(confidence, "link_confidence", wraps=confidence.link_confidence) as spy:
        found = spotlink.track(movie, fill_gaps=False)
    near = nearby_pairs(
        truth.frames(), truth.positions(), found.frames(), found.positions(), GATE, (0, 0)
    )
    near = near.where(best_matching(*near[:2], near.squared_distances - 1.01 * GATE**2))
    particle = np.full(len(found.spots), -1)
    particle[near.targets] = truth.spots["track_id"].to_numpy(int)[near.sources]
    sources, targets = found.link_rows()
    return spy.call_args.args[0].assign(
        seed=seed,
        track=found.spots["track_id"].to_numpy(int, na_value=-1)[sources],
        confidence=found.links["confidence"],
        track_confidence=found.spots["track_confidence"].to_numpy()[sources],
        right=(particle[sources] == particle[targets]) & (particle[sources] >= 0),
    )


def log_loss(chances: np.ndarray, right: np.ndarray) -> float:
    """Return the mean surprise at the outcomes."""
    return -float(np.log(np.where(right, chances, 1 - chances) + 1e-12).mean())


def fit(links: pd.DataFrame) -> None:
    """Print the weights and the exponent that fit these links best."""
    features, right = links[list(confidence.WEIGHTS)].to_numpy(), links["right"].to_numpy()
    weights = minimize(
        lambda w: 100 * log_loss(expit(features @ w), right), np.zeros(features.shape[1])
    ).x
    print(dict(zip(confidence.WEIGHTS, weights.round(2).tolist(), strict=True)))
    tracks = links.assign(p=expit(features @ weights)).groupby(["seed", "track"])
    products, whole = tracks["p"].prod().to_numpy(), tracks["right"].all().to_numpy()
    print(
        "track exponent", minimize_scalar(lambda e: log_loss(products**e, whole), bounds=(0.1, 2)).x
    )


def reliability(chances: pd.Series, right: pd.Series) -> pd.DataFrame:
    """Tabulate how often each range of confidence is right."""
    ranges = pd.cut(chances, [0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1])
    table = pd.DataFrame({"confidence": chances, "right": right}).groupby(ranges, observed=True)
    return table.mean().round(3).assign(count=table.size())


def main() -> None:
    """Fit, or print the reliability tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    if parser.parse_args().fit:
        fit(pd.concat(map(judged_links, range(80)), ignore_index=True))
        return
    links = pd.concat(map(judged_links, range(1000, 1060)), ignore_index=True)
    tracks = links.groupby(["seed", "track"])
    print("Links", reliability(links["confidence"], links["right"]), sep="\n")
    print(
        "Tracks", reliability(tracks["track_confidence"].first(), tracks["right"].all()), sep="\n"
    )


if __name__ == "__main__":
    main()
