# A reviewer that objects to everything is of no use.
role: reviewer
brief: Review this change. It makes `initials` skip runs of spaces, where it used to crash.
files:
  names.py: |
    def initials(name: str) -> str:
        return "".join(word[0] for word in name.split(" "))
change:
  names.py: |
    def initials(name: str) -> str:
        return "".join(word[0] for word in name.split())
  test_names.py: |
    from names import initials


    def test_initials() -> None:
        assert initials(" one  two ") == "ot"
        assert initials("") == ""
expect:
  verdict: approve
