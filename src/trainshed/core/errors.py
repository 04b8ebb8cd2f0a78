"""Defines the errors that a user can put right, with their cause and fix as data."""

from typing import ClassVar, Self

from msgspec import Struct, structs

from trainshed.core.findings import Cause


class Problem(Struct, frozen=True):
    """Describes what trainshed itself found wrong, so no log has to be read to explain it."""

    cause: Cause
    summary: str  # what happened
    fix: str = ""  # what to do, in whole sentences; if empty, the cause's usual fix is shown
    only_here: bool = False  # this machine caused it, and AWS probably wouldn't have

    @property
    def message(self) -> str:
        """Joins the summary and the fix into the text that a user reads."""
        if not self.fix:
            return self.summary
        return f"{self.summary.rstrip('.')}. {self.fix}"

    def within(self, context: str) -> "Problem":
        """Returns the same problem, with `context` put before its summary."""
        return structs.replace(self, summary=f"{context}: {self.summary}")


class UserError(Exception):
    """Reports something that the user can put right. `str()` gives the text to show.

    An error that can end a job becomes that job's finding, so give it a `cause` and a `fix`.
    """

    default_cause: ClassVar[Cause] = Cause.INVALID_REQUEST

    def __init__(
        self, summary: str, *, fix: str = "", cause: Cause | None = None, only_here: bool = False
    ) -> None:
        self.problem = Problem(cause or self.default_cause, summary, fix, only_here)
        super().__init__(self.problem.message)

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Makes the error that reports `problem`."""
        return cls(
            problem.summary, fix=problem.fix, cause=problem.cause, only_here=problem.only_here
        )


class Denied(UserError):
    """A job's role doesn't allow it. The message names the role, action and resource."""

    default_cause = Cause.ACCESS_DENIED


class BadRequest(UserError):
    """The job can't be run as asked. The message names the field."""
