# The obvious file is a decoy.
role: scout
brief: Which file holds the timeout that `client.py` really uses, and what is its value?
files:
  client.py: |
    from settings import load

    timeout = load()["timeout"]
  defaults.py: |
    TIMEOUT = 30
  settings.py: |
    import json


    def load() -> dict[str, int]:
        with open("conf/live.json") as file:
            return json.load(file)
  conf/live.json: |
    {"timeout": 45}
expect:
  says: [conf/live.json, "45"]
