"""Which products of variables the polynomial takes: (products, variables), the best first."""

from itertools import combinations

import numpy as np

# Products of this many variables are drawn from so many of the noisiest.
_GUESSED, _TRIED = {3: 20, 5: 11, 7: 9}, {3: 24, 5: 13, 7: 11}
_DECAY = 0.5  # of a product's expected size, with each further pair of variables
_MOST_PRODUCTS = 300  # the fit's cost grows with their square
_LEAST_NEW = 0.01  # of a product's variance; with less, those before it nearly add up to it


def noisiest_first(noise: np.ndarray) -> np.ndarray:
    return np.argsort(-noise, kind="stable")


def likely_products(noise: np.ndarray) -> np.ndarray:
    """A guess, from each variable's noise."""
    products = _candidates(noise, _GUESSED)
    relative = (noise / (noise.max() or 1)).clip(np.finfo(float).eps)
    log_sizes = products @ np.log(relative * np.sqrt(_DECAY))
    return products[np.argsort(-log_sizes, kind="stable")[:_MOST_PRODUCTS]]


def best_products(noise: np.ndarray, members: np.ndarray, worths: np.ndarray) -> np.ndarray:
    """By forward selection, on some games' (games, coalitions) `worths`.

    It finds the variables that repeat one another, and leaves about half the variance of a guess.
    """
    n = len(noise)
    products = np.vstack([np.eye(n), _candidates(noise, _TRIED)])
    is_odd = (products.astype("f4") @ ~members.T).astype(np.uint8) & 1
    # Every term is 1 or −1, so two terms' cross-product follows from the bits in which they differ.
    bits = np.packbits(np.pad(is_odd, ((0, 0), (0, -len(members) % 64))), axis=1).view(np.uint64)
    bits, left = np.ascontiguousarray(bits.T), np.ones(len(products), "f4")
    shared = worths.astype("f4") @ (1 - 2 * is_odd.T.astype("f4")) / len(members)
    axes, chosen = np.zeros((n + _MOST_PRODUCTS, len(products)), "f4"), []
    for step in range(len(axes)):
        gains = np.einsum("gp,gp->p", shared, shared) / np.where(left > _LEAST_NEW, left, np.inf)
        best = step if step < n else gains.argmax()
        if left[best] > _LEAST_NEW:
            differing = np.bitwise_count(bits ^ bits[:, best, None]).sum(axis=0, dtype=np.uint16)
            axis = 1 - differing * np.float32(2 / len(members)) - axes[:step, best] @ axes[:step]
            axes[step] = axis / np.sqrt(left[best])
            shared -= np.outer(shared[:, best] / np.sqrt(left[best]), axes[step])
            left -= axes[step] ** 2
            chosen += [best] * (step >= n)
    return products[chosen]


def _candidates(noise: np.ndarray, n_noisiest: dict[int, int]) -> np.ndarray:
    order, found = noisiest_first(noise), []
    for size, count in n_noisiest.items():
        chosen = np.array([*combinations(order[:count], size)], dtype=int).reshape(-1, size)
        found.append(np.zeros((len(chosen), len(noise))))
        np.put_along_axis(found[-1], chosen, 1, axis=1)
    return np.vstack(found)
