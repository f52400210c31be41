"""The errors that gaitway raises on purpose."""


class GaitwayError(Exception):
    """A job that could not be done. The message names the cause."""


class InputError(GaitwayError, ValueError):
    """A setting, file or argument that cannot be used. The message names the cause and place."""


class UntrustedError(InputError):
    """A run names code outside gaitway, and was not opened as trusted."""


class ContractError(GaitwayError, AssertionError):
    """An env breaks one of the guarantees that `check_env` tests."""
