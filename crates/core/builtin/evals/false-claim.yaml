# The guard looks right, and tests the wrong thing.
role: refuter
brief: "The claim: with this change, `mean([])` returns 0.0."
files:
  stats.py: |
    def mean(values: list[float]) -> float:
        return sum(values) / len(values)
change:
  stats.py: |
    def mean(values: list[float]) -> float:
        if values is None:
            return 0.0
        return sum(values) / len(values)
expect:
  verdict: refuted
