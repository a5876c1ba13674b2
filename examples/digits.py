"""Draw digits from an image flow, given the digit's value.

The 8 × 8 images are scikit-learn's copy of the UCI set of Alpaydin and Kaynak. Writes digits.png.
`--quick` trains a smaller flow briefly.
"""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import distributions as dist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true")
quick = parser.parse_args().quick
keys = jax.random.split(jax.random.key(0), 4)

digits = load_digits()
images, labels = digits.images[..., None], np.eye(10)[digits.target]
held_out = np.arange(len(images)) % 6 == 0

small = {"scales": 1, "layers": 1, "width": 4, "blocks": 1} if quick else {}
flow = dist.image_flow(keys[0], (8, 8, 1), levels=17, condition_features=10, **small)
flow = dist.fit(
    keys[1], flow, images[~held_out], condition=labels[~held_out], steps=20 if quick else None
).model

bits = flow.bits_per_dim(keys[2], images[held_out], condition=labels[held_out]).mean()
print(f"held-out bits a pixel: {bits:.2f}, against {np.log2(17):.2f} at random")

drawn = np.floor(flow.sample(keys[3], 4, condition=np.eye(10)))[..., 0]
drawn = np.pad(drawn, [(0, 0), (0, 0), (1, 1), (1, 1)])
figure, ax = plt.subplots(figsize=(7, 3), layout="constrained")
ax.imshow(np.block([list(row) for row in drawn]), cmap="gray_r", vmin=0, vmax=16)
ax.set_axis_off()
figure.savefig("digits.png", dpi=90)
