"""The benchmark suite: `python -m pytest benches` measures, and `python -m benches.page` writes the page.

    problems -> generate -> data -> adapters -> worker -> measure -> results -> races -> page

`workloads` pairs each problem with its tools. `-k wide/` selects a workload and `-k logitfast` a tool; what is not
rerun keeps its last result. `BENCH_SCALE=0.02` shrinks the rows for a smoke run, whose results are kept apart.
`models` holds the benchmarks of the other models. `python -m benches.profile` runs one call in this process.
"""
