"""The ways an audit can stop."""


class InputError(ValueError):
    """The experiment, data or folder cannot be used. The command exits with status 2."""


class RunError(RuntimeError):
    """A run that started could not finish. The command exits with status 1."""


class Refusal(InputError):  # noqa: N818
    """A site cannot take part as asked. The message holds none of its data, so it may be sent."""


class DamagedFileError(InputError):
    """A file that a run stored is missing, or is not as it was written."""


class DivergenceError(RunError):
    """A model turned non-finite. The message holds no data, so a site may send it."""


class DiskFullError(RunError):
    def __init__(self, cause: str = "No space left on device") -> None:
        super().__init__(
            f"{cause}. Free some space, and repeat the command: the run resumes from what it saved."
        )
