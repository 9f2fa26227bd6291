"""Whether to trust a fit: convergence, predictive checks and plots."""

from stepseg.diagnosis.verdict import Diagnosis, diagnose

__all__ = ["Diagnosis", "diagnose"]
