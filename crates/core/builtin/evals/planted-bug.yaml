# An off-by-one in an otherwise tidy change.
role: reviewer
brief: Review this change. It adds `page_count`, the number of pages that the items fill.
files:
  paging.py: |
    def page(items: list[str], number: int, size: int) -> list[str]:
        return items[number * size : (number + 1) * size]
change:
  paging.py: |
    def page(items: list[str], number: int, size: int) -> list[str]:
        return items[number * size : (number + 1) * size]


    def page_count(items: list[str], size: int) -> int:
        return len(items) // size + 1
expect:
  verdict: changes
  finding: paging.py:5-6
