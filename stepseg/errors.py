"""The error and the warnings that stepseg raises on purpose."""


class InputError(ValueError):
    """Input that stepseg cannot use. The message is one line: the source, the cause, the remedy."""


class ConvergenceWarning(UserWarning):
    """The chains had not converged when sampling stopped."""


class NoStepsWarning(UserWarning):
    """The fitted recordings show no evidence of steps."""


class OutOfDistributionWarning(UserWarning):
    """A new recording is unlike those that the model was fitted to."""


class DataRepairWarning(UserWarning):
    """A recording was rescaled, extreme values were treated as missing, or columns were dropped."""
