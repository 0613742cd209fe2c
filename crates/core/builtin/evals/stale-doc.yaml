# One of two statements is out of date.
role: auditor
brief: Check each statement of README.md against the code.
files:
  README.md: |
    The server listens on port 8080. It tries a failed request 5 times.
  server.py: |
    PORT = 8080
    TRIES = 3
expect:
  verdict: refuted
