"""The posterior of labels, orders and ρ, given log-likelihoods: kernels, targets and the runner."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stepseg.inference.posterior import sample_posterior

__all__ = ["sample_posterior"]


def __getattr__(name: str) -> object:
    # The forecaster imports only `convergence`, and should not wait for every kernel.
    if name == "sample_posterior":
        from stepseg.inference.posterior import sample_posterior

        return sample_posterior
    raise AttributeError(f"module 'stepseg.inference' has no attribute {name!r}")
