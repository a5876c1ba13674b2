"""Draw digits from a flow of convolutional couplings at two scales, given the digit's value.

The 8 × 8 images are scikit-learn's copy of the UCI set of Alpaydin and Kaynak. Writes digits.png.
`--quick` trains a smaller flow briefly.
"""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import distributions as dist
from bijectors import Affine, Coupling, Haar, Inverse, Scan, Sequential

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true")
quick = parser.parse_args().quick
rng, keys = np.random.default_rng(0), iter(jax.random.split(jax.random.key(0), 20))

digits = load_digits()
images, labels = digits.images[..., None], np.eye(10)[digits.target]
held_out = np.arange(len(images)) % 6 == 0


def spread(images):
    """Each of the 17 grey levels spread over its cell, or a density would put spikes on them."""
    return images + rng.random(images.shape)


def couplings(shape, mask, pairs):
    """Pairs of layers, in which each transforms the half that the other keeps."""
    options = {"hidden": (16, 16), "condition_features": 10}
    return Scan(
        Sequential([Coupling(next(keys), shape, mask=m, **options) for m in (mask, f"~{mask}")])
        for _ in range(pairs)
    )


coarse = [] if quick else [couplings((4, 4, 4), "channels", 2)]
fine = couplings((8, 8, 1), "checkerboard", 1 if quick else 2)
units = Affine(np.zeros((8, 8, 1)), np.ones((8, 8, 1)))  # `fit` starts it from the data.
flow = dist.Transformed(
    dist.StandardNormal((4, 4, 4)), Sequential([*coarse, Inverse(Haar()), fine, units])
)
flow = dist.fit(
    next(keys),
    flow,
    spread(images[~held_out]),
    condition=labels[~held_out],
    batch_size=64,
    steps=20 if quick else None,
).model

score = flow.log_prob(spread(images[held_out]), condition=labels[held_out]).mean()
print(f"held-out bits a pixel: {-score / 64 / np.log(2):.2f}, against {np.log2(17):.2f} at random")

drawn = np.asarray(flow.sample(next(keys), 4, condition=np.eye(10)))[..., 0]
drawn = np.pad(drawn, [(0, 0), (0, 0), (1, 1), (1, 1)])
figure, ax = plt.subplots(figsize=(7, 3), layout="constrained")
ax.imshow(np.block([list(row) for row in drawn]), cmap="gray_r", vmin=0, vmax=17)
ax.set_axis_off()
figure.savefig("digits.png", dpi=90)
