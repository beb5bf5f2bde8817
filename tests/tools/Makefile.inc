EXTRA_DIST += tests/tools/runs.txt tests/tools/script_cases.py tests/tools/bench_runner.py
