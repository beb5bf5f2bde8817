"""The `shell` fixture, for test functions that run commands and look at what they leave."""

from __future__ import annotations

import subprocess
from dataclasses import dataclass
from pathlib import Path

from .execute import stop
from .launch import Launcher
from .runs import make_run


@dataclass
class Shell:
    """Runs commands in an empty folder, in the environment that a run's launcher gets."""

    launcher: Launcher
    folder: Path

    def run(
        self, *command: object, status: int | None = 0, **variables: object
    ) -> subprocess.CompletedProcess[str]:
        """Expects that exit status, or with None any failure."""
        words = [str(word) for word in command]
        environment = self.launcher.environment(make_run("", ""), self.folder)
        with subprocess.Popen(
            words,
            cwd=self.folder,
            env={**environment, **{name: str(value) for name, value in variables.items()}},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process:
            try:
                stdout, stderr = (text.decode(errors="replace") for text in process.communicate())
            finally:
                if process.returncode is None:
                    stop(process)
        as_expected = process.returncode != 0 if status is None else process.returncode == status
        assert as_expected, f"{words}: status {process.returncode}\n{stdout}{stderr}"
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def launch(
        self, program: Path, status: int | None = 0, **keywords: object
    ) -> subprocess.CompletedProcess[str]:
        """Runs an MPI job under gpumpi, with the keywords of a run."""
        run = make_run("", program.name, **keywords)
        environment = self.launcher.environment(run, self.folder)
        return self.run(*self.launcher.command(run, program), status=status, **environment)
