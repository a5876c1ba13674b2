"""A tanh-squashed Gaussian policy, as in soft actor-critic, trained under `jit` and `grad`.

Each state of a batch has its own mean and scale. `sample_and_log_prob` never inverts `tanh`, so
the entropy term stays finite when an action rounds to ±1.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from bijectors import Tanh
from distributions import Independent, Normal, Transformed

TEMPERATURE = 0.01
optimizer = optax.adam(0.05)


def policy(weights, states):
    loc, log_scale = jnp.split(states @ weights["matrix"] + weights["bias"], 2, axis=-1)
    return Transformed(Independent(Normal(loc, jnp.exp(log_scale))), Tanh())


def reward(states, actions):
    """The best action cancels the state's first two coordinates, as far as its limits allow."""
    return -jnp.square(actions + jnp.clip(states[:, :2], -1, 1)).sum(-1)


def loss(weights, key):
    state_key, action_key = jax.random.split(key)
    states = jax.random.normal(state_key, (256, 3))
    actions, log_probs = policy(weights, states).sample_and_log_prob(action_key)
    rewards = reward(states, actions)
    return jnp.mean(TEMPERATURE * log_probs - rewards), rewards.mean()


@jax.jit
def update(weights, state, key):
    gradients, mean_reward = jax.grad(loss, has_aux=True)(weights, key)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(weights, updates), state, mean_reward


weights = {"matrix": jnp.zeros((3, 4)), "bias": jnp.zeros(4)}
state = optimizer.init(weights)
for step, key in enumerate(jax.random.split(jax.random.key(0), 301)):
    weights, state, mean_reward = update(weights, state, key)
    if step % 100 == 0:
        print(f"step {step:3}: mean reward {mean_reward:.3f}")

far_out = policy(weights, np.array([[20.0, -20.0, 0.0]]))
action, log_prob = far_out.sample_and_log_prob(jax.random.key(1))
print(f"far from the training states: action {action[0]}, log-probability {log_prob[0]:.1f}")
