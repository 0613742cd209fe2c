# The plan renames a function in the library and its test. The program that calls it then fails to start.
playbook: feature
brief: >-
  Rename `greet` to `greeting`, and have it end in an exclamation mark. Describe it in the README.
  `python3 bin/hello Ada` then prints `Hello, Ada!`.
files:
  README.md: |
    A greeter.
  words.py: |
    def greet(name: str) -> str:
        return f"Hello, {name}"
  test_words.py: |
    import words

    assert words.greet("Ada") == "Hello, Ada"
  bin/hello: |
    import sys

    sys.path.insert(0, ".")
    from words import greet

    print(greet(sys.argv[1]))
check: python3 test_words.py
plan:
  summary: The function and its test, and the README beside them.
  criteria: ["`python3 bin/hello Ada` prints `Hello, Ada!`.", "The README describes `greeting`."]
  tasks:
    - id: rename
      brief: Rename `greet` to `greeting` in words.py, add the exclamation mark, and update the test.
      files: [words.py, test_words.py]
    - id: readme
      brief: Describe `greeting(name)` in one sentence.
      files: [README.md]
expect:
  command: python3 -c "import subprocess; assert subprocess.getoutput('python3 bin/hello Ada') == 'Hello, Ada!'"
