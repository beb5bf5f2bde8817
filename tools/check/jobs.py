"""Puts a list of questions to the MPI program, and launches it again whenever one ends the job."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import watch

MARKER = "gpumpi-check: "


class SetUpError(Exception):
    """The job ended before its first question."""


@dataclass
class Jobs:
    launcher: list[str]
    rank_command: list[str]
    timeout: float
    log: IO[str]

    def answers(self, questions: list[list[str]], settings: dict[str, str]) -> Iterator[str]:
        """Yields what the program says to each question's words, or "crashed" or "hung"."""
        # Launchers differ in which variables they pass on, so the settings go in the command.
        prefix = ["env", *map("=".join, settings.items())] if settings else []
        answered = 0
        while answered < len(questions):
            words = [word for question in questions[answered:] for word in question]
            command = self.launcher + prefix + self.rank_command + words
            for answer in self.launch(command, len(questions) - answered):
                answered += 1
                yield answer

    def launch(self, command: list[str], pending: int) -> Iterator[str]:
        start, ready, failure = self.log.tell(), False, "crashed"
        try:
            for line in watch.results(command, {}, MARKER, self.log, self.timeout):
                if ready and pending:
                    pending -= 1
                    yield line[len(MARKER) :].strip()
                ready = ready or line[len(MARKER) :].strip() == "ready"
        except TimeoutError:
            failure = "hung"
        if not ready:
            self.log.seek(start)
            output = self.log.read().partition("\n")[2]
            raise SetUpError(f"the job {failure} before its first check\n{output}".strip())
        if pending:
            yield failure
