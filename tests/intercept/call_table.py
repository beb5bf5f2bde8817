"""The table of calls against the host's mpi.h, the library's exports and the manual."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(os.environ["TEST_SOURCE"])
BUILD = Path(os.environ["TEST_BUILD"])
LIBRARY = BUILD / ".libs/libgpumpi_wrap.so"
sys.dont_write_bytecode = True
sys.path.insert(0, str(SOURCE / "src/intercept/generate"))

import supported_calls  # noqa: E402
import table  # noqa: E402

CALLS = table.read(SOURCE / "src/intercept/table")
HEADERS = (BUILD / "src/core/host_headers.i").read_text()
DECLARED = set(re.findall(r"\bP(MPIX?_\w+) *\(", HEADERS))


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


class Table(unittest.TestCase):
    def test_every_host_function_has_a_row(self):
        self.assertIn("MPI_Send", DECLARED)
        missing = [name for name in DECLARED if not CALLS.find(re.sub("^MPI_?", "", name))]
        self.assertEqual(sorted(missing), [])

    def test_exports_are_the_hosts_functions_under_both_names(self):
        exported = re.findall(r"\bP?MPIX?_\w+", output_of("nm", "-D", "--defined-only", LIBRARY))
        wrapped = DECLARED - {"MPI_Get_version"}
        expected = wrapped | {"P" + name for name in wrapped} | {"MPIX_Query_cuda_support"}
        fortran = {"MPI_WIN_GET_ATTR", "PMPI_WIN_GET_ATTR", "MPI_WIN_GET_ATTR_F08"}
        self.assertEqual(set(exported), expected | fortran)

    def test_library_needs_neither_mpi_nor_cuda(self):
        needed = re.findall(r"NEEDED.*\[(.*)\]", output_of("readelf", "-d", LIBRARY))
        self.assertIn("libc.so.6", needed)
        self.assertEqual([name for name in needed if re.match("lib(mpi|cuda)", name)], [])

    def test_manual_is_current(self):
        manual = (SOURCE / "docs/supported-calls.md").read_text()
        self.assertTrue(manual == supported_calls.page(CALLS), "run make update-supported-calls")

    def test_fault_in_a_row_is_named_with_its_line(self):
        faults = {
            "Send\nSend\n": "a.table:2: Send has a row",
            "Send (buf:date)\n": "a.table:1: cannot read the parameter 'buf:date'",
            "Send\n\n    locl\n": "a.table:3: there is no clause 'locl'",
        }
        for text, message in faults.items():
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "a.table").write_text(text)
                with self.assertRaisesRegex(table.TableError, re.escape(message)):
                    table.read(Path(folder))


unittest.main()
