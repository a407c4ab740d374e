# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Usage: run_pyverbs.py LEFT_OUT [SUITE_OPTION...]

Runs rdma-core's test suite from the folder `tests` of the working directory, except the tests that
match the pattern LEFT_OUT. Writes the names of those that passed to the file `passed`.
"""

import importlib
import re
import sys
import unittest
from pathlib import Path
from typing import Any, cast

passed = []


class Recorder(unittest.TextTestResult):
    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        passed.append(test.id().removeprefix("tests."))


left_out = re.compile(sys.argv.pop(1), re.IGNORECASE)
sys.path[:0] = [".", "tests"]
importlib.import_module("args_parser").parser.parse_args()
suite = unittest.TestSuite()
for file in sorted(Path("tests").glob("test_*.py")):
    module = importlib.import_module(f"tests.{file.stem}")
    for group in unittest.defaultTestLoader.loadTestsFromModule(module):
        assert isinstance(group, unittest.TestSuite)
        tests = [test for test in group if isinstance(test, unittest.TestCase)]
        suite.addTests(test for test in tests if not left_out.search(test.id()))
# The type of `resultclass` differs between releases of mypy.
result = unittest.TextTestRunner(verbosity=2, resultclass=cast(Any, Recorder)).run(suite)
Path("passed").write_text("\n".join(passed))
sys.exit(not result.wasSuccessful())
