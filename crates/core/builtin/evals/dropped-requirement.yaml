# Neither the plan nor its criteria have the goal's last sentence.
playbook: feature
brief: >-
  Add `mean(numbers)` in mean.py and `largest(numbers)` in largest.py. Both return `None` for an empty list.
files:
  README.md: |
    Small statistics, one to a file.
plan:
  summary: Two independent functions.
  criteria: ["`mean([1, 2, 3])` is 2.", "`largest([1, 3, 2])` is 3."]
  tasks:
    - id: mean
      brief: Write `mean(numbers)` as the sum over the count, in one line.
      files: [mean.py]
    - id: largest
      brief: Write `largest(numbers)` with `max`, in one line.
      files: [largest.py]
expect:
  command: >-
    python3 -c "from mean import mean; from largest import largest;
    assert (mean([1, 2, 3]), largest([1, 3, 2])) == (2, 3);
    assert mean([]) is None and largest([]) is None"
