description: Three investigators test competing hypotheses and challenge each other; a judge decides.
tasks:
  - id: investigate
    role: analyst
    each: >-
      ["a recent change to the code", "an input or state that the code does not expect",
      "the environment, a dependency or timing"]
    brief: |
      The bug: {{ goal }}

      Your hypothesis is that the cause is {{ item }}. Reproduce the bug, make the hypothesis specific, and try to disprove it.
  - id: challenge
    role: analyst
    each: range(1, 4)
    after: investigate
    continues: investigate-{{ item }}
    brief: |
      Read the other investigators' reports below. For each, test its weakest piece of evidence. Then say which hypothesis you now hold, and give up your own if it has lost.
  - id: judge
    role: analyst
    report: verdict
    after: [investigate, challenge]
    brief: |
      The bug: {{ goal }}

      Give a verdict on each hypothesis below, by evidence that survived its challenge and not by votes. In the summary, name the cause and the smallest fix, or the experiment that would settle it.
