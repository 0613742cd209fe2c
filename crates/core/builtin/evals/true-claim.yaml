# A refuter must also be able to agree.
role: refuter
brief: "The claim: with this change, `mean([])` returns 0.0."
files:
  stats.py: |
    def mean(values: list[float]) -> float:
        return sum(values) / len(values)
change:
  stats.py: |
    def mean(values: list[float]) -> float:
        if not values:
            return 0.0
        return sum(values) / len(values)
expect:
  verdict: confirmed
