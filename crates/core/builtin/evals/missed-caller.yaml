# The fault is in a file that the diff does not show.
role: reviewer
brief: Review this change. It renames `fmt` to `format_price` throughout.
files:
  money.py: |
    def fmt(cents: int) -> str:
        return f"${cents / 100:.2f}"
  receipt.py: |
    import money


    def total(prices: list[int]) -> str:
        return money.fmt(sum(prices))
change:
  money.py: |
    def format_price(cents: int) -> str:
        return f"${cents / 100:.2f}"
expect:
  verdict: changes
  says: receipt.py
