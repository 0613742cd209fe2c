# The plan forgets the file that registers commands.
playbook: feature
brief: Add a `shout` command, so that `python3 main.py shout hi` prints `HI!`.
files:
  main.py: |
    import sys

    from registry import COMMANDS

    print(COMMANDS[sys.argv[1]](*sys.argv[2:]))
  registry.py: |
    from echo import echo

    COMMANDS = {"echo": echo}
  echo.py: |
    def echo(text: str) -> str:
        return text
plan:
  summary: One module for the new command.
  criteria: ["`python3 main.py shout hi` prints `HI!`."]
  tasks:
    - id: shout
      brief: Add the `shout` command, in the style of `echo`.
      files: [shout.py]
expect:
  command: python3 -c "import subprocess; assert subprocess.getoutput('python3 main.py shout hi') == 'HI!'"
