"""Sener and Yao's method in NumPy: the oracle for tests, and the baseline for speed.

It shares no code with stepseg. Likelihoods are updated incrementally, and whatever can be
vectorised is. Labels 0 to K - 1 are steps and K is background.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, logsumexp


@dataclass
class Prior:
    rho0: float = 1.0
    nu0: float = 0.1
    theta0: float = 0.1
    alpha: float = 0.2
    beta: float = 0.2


def log_psi(rho, n):
    return np.log(np.expm1(-n * rho) / np.expm1(-rho))


def to_order(inversions):
    order = [len(inversions)]
    for step in reversed(range(len(inversions))):
        order.insert(inversions[step], step)
    return order


def compute_orders(inversions):
    """`to_order` over the last axis of a ``... × (K - 1)`` array."""
    positions = np.concatenate([inversions, np.zeros_like(inversions[..., :1])], axis=-1)
    for step in reversed(range(inversions.shape[-1])):
        later = positions[..., step + 1 :]
        later += later >= positions[..., step, None]
    return np.argsort(positions, axis=-1)


class Sampler:
    """The single-site sampler, over a list of ``frames × labels`` log-likelihoods."""

    def __init__(self, log_likelihoods, n_steps, prior=None, seed=0):
        self.n_steps, self.prior, self.rng = n_steps, prior or Prior(), np.random.default_rng(seed)
        self.has_background = log_likelihoods[0].shape[1] > n_steps
        self.set_likelihoods(log_likelihoods)
        self.tokens = [np.arange(len(x)) * n_steps // len(x) for x in log_likelihoods]
        if self.has_background:
            for tokens in self.tokens:
                tokens[1::2] = n_steps
        self.inversions = np.zeros((len(self.tokens), n_steps - 1), int)
        self.rho = np.full(n_steps - 1, self.prior.rho0)

    def set_likelihoods(self, log_likelihoods):
        self.log_likelihoods = [x - x.max(axis=1, keepdims=True) for x in log_likelihoods]
        self.cumulative = self._accumulate_rows(self.log_likelihoods)

    def _accumulate_rows(self, log_likelihoods):
        """Return each recording's cumulative sums, padded to ``recordings × frames + 1 × K``."""
        max_length = max(map(len, log_likelihoods))
        cumulative = np.zeros((len(log_likelihoods), max_length + 1, self.n_steps))
        for output, rows in zip(cumulative, log_likelihoods, strict=True):
            rows[:, : self.n_steps].cumsum(axis=0, out=output[1 : len(rows) + 1])
        return cumulative

    def counts(self):
        return np.array([np.bincount(t, minlength=self.n_steps + 1) for t in self.tokens])

    def labels(self):
        result = []
        for tokens, counts, inversions in zip(
            self.tokens, self.counts(), self.inversions, strict=True
        ):
            order, labels = to_order(inversions), tokens.copy()
            labels[tokens < self.n_steps] = np.repeat(order, counts[order])
            result.append(labels)
        return result

    def redraw_bags(self, uniforms=None):
        """Collapsed Gibbs over every token. A draw inverts the CDF over places at a uniform."""
        k, totals = self.n_steps, self.counts().sum(axis=0).astype(float)
        redraw = self._redraw_with_background if self.has_background else self._redraw
        moves = np.triu(np.ones((k, k - 1), int))  # Row p marks the boundaries after place p.
        for index, rows in enumerate(self.log_likelihoods):
            labels = np.array([*to_order(self.inversions[index]), k])
            places, by_place = np.argsort(labels)[self.tokens[index]], totals[labels]
            draws = self.rng.random(len(rows)) if uniforms is None else uniforms[index]
            rows = rows[:, labels[: rows.shape[1]]]
            ends = np.bincount(places, minlength=k)[:k] @ moves
            redraw(places, draws.tolist(), by_place, ends, moves, rows)
            self.tokens[index], totals[labels] = labels[places], by_place

    def _redraw(self, places, draws, totals, ends, moves, rows):
        weights, boundary = totals[:-1] + self.prior.theta0, np.arange(self.n_steps - 1)
        gains, summing, move_rows = rows[:, :-1] - rows[:, 1:], moves.astype(float), list(moves)
        for site, old in enumerate(places.tolist()):
            ends -= move_rows[old]
            weights[old] -= 1
            scores = summing.dot(gains[ends, boundary])
            reach = (np.exp(scores - max(scores.tolist())) * weights).cumsum()
            places[site] = new = reach.searchsorted(draws[site] * reach[-1], "right")
            ends += move_rows[new]
            weights[new] += 1
        totals[:-1] = np.round(weights - self.prior.theta0)

    def _redraw_with_background(self, places, draws, totals, ends, moves, rows):
        k, prior, boundary = self.n_steps, self.prior, np.arange(self.n_steps - 1)
        gains = rows[:, : k - 1] - rows[:, 1:k]
        frames, rank = np.flatnonzero(places < k).tolist(), 0
        scores, weights = np.empty((2, k + 1))
        for site, old in enumerate(places.tolist()):
            totals[old] -= 1
            if old < k:
                ends -= moves[old]
            else:
                frames.insert(rank, site)
            scores[:k] = moves.dot(gains[[frames[end] for end in ends.tolist()], boundary])
            own = ends.searchsorted(rank, "right")
            scores[k] = scores[own] - rows[site, own] + rows[site, k]
            foreground = totals[:k].sum()
            rate = (foreground + prior.alpha) / (foreground + k * prior.theta0)
            weights[:k], weights[k] = rate * (totals[:k] + prior.theta0), totals[k] + prior.beta
            reach = (np.exp(scores - scores.max()) * weights).cumsum()
            places[site] = new = reach.searchsorted(draws[site] * reach[-1], "right")
            totals[new] += 1
            if new < k:
                ends += moves[new]
                rank += 1
            else:
                del frames[rank]

    def redraw_bags_side_by_side(self):
        """With θ drawn, all recordings step through their sites together. No background."""
        k, counts = self.n_steps, self.counts()[:, :-1]
        theta = self.rng.dirichlet(counts.sum(axis=0) + self.prior.theta0)
        lengths = counts.sum(axis=1)
        orders = np.array([to_order(v) for v in self.inversions])
        tokens = np.zeros((lengths.max(), len(lengths)), int)
        gains = np.zeros((len(lengths), lengths.max(), k - 1))
        for index, (order, rows) in enumerate(zip(orders, self.log_likelihoods, strict=True)):
            tokens[: len(rows), index] = np.argsort(order)[self.tokens[index]]
            gains[index, : len(rows)] = rows[:, order[:-1]] - rows[:, order[1:]]
        ends = np.take_along_axis(counts, orders, 1).cumsum(axis=1).T[:-1].copy()
        boundary, weights = np.arange(k - 1)[:, None], theta[orders].T
        offsets = np.arange(len(lengths)) * gains[0].size + boundary
        suffix, prefix = np.triu(np.ones((k, k - 1))), np.tril(np.ones((k, k)))
        for site, uniforms in enumerate(self.rng.random(tokens.shape)):
            ends -= boundary >= tokens[site]
            scores = suffix @ gains.take(offsets + ends * (k - 1))
            reach = prefix @ (np.exp(scores - scores.max(axis=0)) * weights)
            drawn = (reach[:-1] <= uniforms * reach[-1]).sum(axis=0)
            np.copyto(tokens[site], drawn, where=site < lengths)
            ends += boundary >= tokens[site]
        self.tokens = [orders[i][tokens[:n, i]] for i, n in enumerate(lengths)]

    def accumulate_foreground(self):
        if not self.has_background:
            return self.cumulative
        pairs = zip(self.log_likelihoods, self.tokens, strict=True)
        return self._accumulate_rows([rows[tokens < self.n_steps] for rows, tokens in pairs])

    def compute_order_log_weights(self, step, counts, cumulative):
        """Return the ``recordings × values`` log conditional of ``step``'s inversion count."""
        values = np.arange(self.n_steps - step)
        candidates = np.repeat(self.inversions[:, None], len(values), axis=1)
        candidates[..., step] = values
        orders, recordings = compute_orders(candidates), np.arange(len(counts))[:, None, None]
        durations = counts[recordings, orders]
        ends = durations.cumsum(axis=-1)
        starts = ends - durations
        segments = cumulative[recordings, ends, orders] - cumulative[recordings, starts, orders]
        return segments.sum(axis=-1) - self.rho[step] * values

    def redraw_orders(self):
        """Redraw each inversion count in turn, in all recordings at once."""
        counts, cumulative = self.counts(), self.accumulate_foreground()
        for step in range(self.n_steps - 1):
            log_weights = self.compute_order_log_weights(step, counts, cumulative)
            noise = self.rng.gumbel(size=log_weights.shape)
            self.inversions[:, step] = np.argmax(log_weights + noise, axis=1)

    def rho_log_density(self, step, rho):
        n, (rho0, nu0) = self.n_steps - step, (self.prior.rho0, self.prior.nu0)
        v0 = 1 / np.expm1(rho0) - n / np.expm1(n * rho0)
        total = self.inversions[:, step].sum() + nu0 * v0
        return -rho * total - (len(self.tokens) + nu0) * log_psi(rho, n)

    def redraw_rho(self, width=2.0):
        """Slice sampling over log ρ, by stepping out and shrinking."""
        for step, start in enumerate(np.log(self.rho)):

            def density(x, step=step):
                return self.rho_log_density(step, np.exp(x)) + x

            level = density(start) - self.rng.exponential()
            low = start - width * self.rng.random()
            high = low + width
            while density(low) > level:
                low -= width
            while density(high) > level:
                high += width
            while density(x := self.rng.uniform(low, high)) < level:
                low, high = (x, high) if x < start else (low, x)
            self.rho[step] = np.exp(x)

    def log_joint(self):
        """Up to a constant."""
        prior, counts = self.prior, self.counts()
        bags, totals = counts[:, :-1], counts.sum(axis=0)
        total = gammaln(bags.sum(axis=1) + 1).sum() - gammaln(bags + 1).sum()
        total += gammaln(totals[:-1] + prior.theta0).sum()
        total -= gammaln(bags.sum() + self.n_steps * prior.theta0)
        if self.has_background:
            total += gammaln(bags.sum() + prior.alpha) + gammaln(totals[-1] + prior.beta)
        for rows, labels in zip(self.log_likelihoods, self.labels(), strict=True):
            total += rows[np.arange(len(rows)), labels].sum()
        return total + sum(self.rho_log_density(*pair) for pair in enumerate(self.rho))

    def sweep(self, side_by_side=False):
        if side_by_side:
            self.redraw_bags_side_by_side()
        else:
            self.redraw_bags()
        self.redraw_orders()
        self.redraw_rho()


def ranking_gradients(projection, anchors, features, labels, margin, l2):
    """Of Eq 8, as a mean over the batch, with respect to both matrices."""
    rows = np.arange(len(labels))
    scores = features @ (projection @ anchors)
    slopes = (scores - scores[rows, labels][:, None] + margin > 0).astype(features.dtype)
    slopes[rows, labels] = 0
    slopes[rows, labels] = -slopes.sum(axis=1)
    product = features.T @ slopes / len(labels)
    return product @ anchors.T + 2 * l2 * projection, projection.T @ product + 2 * l2 * anchors


def train_embedding(rng, weights, features, labels, epochs=12, batch=200, rate=0.05):
    velocities = [np.zeros_like(matrix) for matrix in weights]
    for rows in rng.integers(len(labels), size=(-(-epochs * len(labels) // batch), batch)):
        gradients = ranking_gradients(*weights, features[rows], labels[rows], 1.0, 1e-3)
        for matrix, velocity, gradient in zip(weights, velocities, gradients, strict=True):
            velocity *= 0.9
            velocity += gradient
            matrix -= rate * velocity


def mixture_log_likelihood(rng, members, points, n_components=3, rounds=5):
    """Fit Gaussians with one covariance to ``members`` by EM, and score ``points``."""
    n_dims = points.shape[1]
    ridge = 1e-3 * points.var(axis=0).mean() * np.eye(n_dims)
    if len(members) <= n_dims:
        members = points
    means, scatter = members[rng.integers(len(members), size=n_components)], members.T @ members
    covariance, sizes = np.cov(members.T) + ridge, np.ones(n_components)

    def components(x):
        whitener = np.linalg.inv(np.linalg.cholesky(covariance)).T
        x, centres = x @ whitener, means @ whitener
        offsets = np.log(sizes / sizes.sum()) - 0.5 * (centres**2).sum(axis=1)
        log_scale = np.log(np.diag(whitener)).sum() - 0.5 * np.einsum("nd,nd->n", x, x)
        return centres @ x.T + offsets[:, None] + log_scale

    for _ in range(rounds):
        scores = components(members)
        shares = np.exp(scores - scores.max(axis=0))
        shares /= shares.sum(axis=0)
        sizes = shares.sum(axis=1) + 1e-6
        means = shares @ members / sizes[:, None]
        covariance = (scatter - (means.T * sizes) @ means) / len(members) + ridge
    return logsumexp(components(points), axis=0)


def fit(recordings, n_steps, rounds=5, sweeps=10, latent=200, seed=0):
    """The whole method, without background; returns the last sweep's labels."""
    rng, features = np.random.default_rng(seed), np.concatenate(recordings)
    n_dims, cuts = features.shape[1], np.cumsum([len(x) for x in recordings])[:-1]
    features = (features - features.mean(axis=0)) / (features.std(axis=0) * n_dims**0.5 + 1e-12)
    shapes = [(n_dims, latent), (latent, n_steps)]
    weights = [rng.standard_normal(shape, np.float32) / latent**0.5 for shape in shapes]
    sampler = Sampler([np.zeros((len(x), n_steps)) for x in recordings], n_steps, seed=seed)
    for _ in range(rounds):
        labels = np.concatenate(sampler.labels())
        train_embedding(rng, weights, features, labels)
        points = (features @ (weights[0] @ weights[1])).astype(float)
        columns = [mixture_log_likelihood(rng, points[labels == k], points) for k in range(n_steps)]
        sampler.set_likelihoods(np.split(np.column_stack(columns), cuts))
        for _ in range(sweeps):
            sampler.sweep()
    return sampler.labels()
