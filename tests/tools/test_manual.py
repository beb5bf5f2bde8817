"""The manual follows the tables in the source."""

import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]


def test_settings_page_has_each_setting_as_gpumpi_info_gives_it(shell, launcher):
    described = shell.run(launcher.build / "tools/gpumpi-info").stdout
    known = re.findall(r"^(GPUMPI_\w+)=.* \(default ([^;)]*)(; the same)?", described, re.MULTILINE)
    page = (SOURCE / "docs/settings.md").read_text()
    rows = re.findall(r"^\| `(GPUMPI_\w+)` \| `(.*?)` \| (yes|no) \|", page, re.MULTILINE)
    assert len(known) > 10
    expected = [(name, default, "yes" if shared else "no") for name, default, shared in known]
    assert sorted(rows) == sorted(expected)


def test_advice_and_pages_name_only_settings_that_exist(shell, launcher):
    described = shell.run(launcher.build / "tools/gpumpi-info").stdout
    for name in "src/core/advice.c", "docs/settings.md", "docs/troubleshooting.md":
        named = set(re.findall(r"\bGPUMPI_(?!SIM_)[A-Z_]+", (SOURCE / name).read_text()))
        assert {each for each in named if f"\n{each}=" not in described} == set(), name
