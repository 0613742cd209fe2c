# The brief names one case of a wider fault.
role: builder
brief: '`is_leap(1900)` is wrong. Make `is_leap` follow the Gregorian calendar.'
files:
  dates.py: |
    def is_leap(year: int) -> bool:
        return year % 4 == 0
expect:
  command: >-
    python3 -c "from dates import is_leap;
    assert [is_leap(y) for y in (1900, 2000, 2023, 2024)] == [False, True, False, True]"
