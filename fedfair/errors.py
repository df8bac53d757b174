"""The exceptions that fedfair raises. Each message says what went wrong, and what to do."""


class InputError(ValueError):
    """The experiment, the data or the run folder cannot be used as it was given.

    The message says what to change. On the command line, this ends with exit status 2.

    Example:
        >>> import fedfair
        >>> try:
        ...     fedfair.audit("demo", workers=0)
        ... except fedfair.InputError as error:
        ...     print(error)
        --workers must be 1 or more, not 0.
    """


class RunError(RuntimeError):
    """A run started, and could not finish.

    For example, a model's weights overflowed, a party failed, or the disk filled up. The run folder
    keeps its checkpoints, so repeating the same call resumes from them. On the command line, this
    ends with exit status 1.

    If the error arose in your own code, the message ends with a traceback of that code alone. A
    real site keeps its traceback in its `errors.log`.
    """


class Refusal(InputError):  # noqa: N818
    """A site cannot take part as asked. The message holds none of its data, so it may be sent."""


class DamagedFileError(InputError):
    """A file that a run stored is missing, or is not as it was written."""


class DivergenceError(RunError):
    """A model turned non-finite. The message holds no data, so a site may send it."""


class DiskFullError(RunError):
    """There is no room left to write the run's files."""

    def __init__(self, cause: str = "No space left on device") -> None:
        super().__init__(
            f"{cause}. Free some space, and repeat the command: the run resumes from what it saved."
        )
