title: Does the pronoun refer to this noun?
data:
  repo: aps/super_glue
  config: wsc.fixed
  split: validation
  original: WSC/val.jsonl
  size: 104
test_data: {repo: aps/super_glue, config: wsc.fixed, split: test, original: WSC/test.jsonl}
fields: [text, span1_text, span2_text, span2_index]
labels: ["false", "true"]
metrics: [accuracy]

templates:
  default:
    version: 1
    instruction:
      - >-
        One pronoun in each text is marked with asterisks. Answer {{ answers["true"] }} or
        {{ answers["false"] }}.
      - >-
        Work out who or what the starred pronoun stands for. Reply with {{ answers["true"] }} or
        {{ answers["false"] }} only.
      - >-
        Task: coreference. Labels: {{ answers["true"] }} (the pronoun refers to it),
        {{ answers["false"] }} (it does not).
    example:
      - |-
        {% set words = text.split() %}{% set at = span2_index | int -%}
        {# One validation row points at the word before its pronoun. -#}
        {% set at = at + 1 if span2_text not in words[at] and span2_text in words[at + 1:at + 2] else at -%}
        Text: {{ (words[:at] + ["*" ~ words[at] ~ "*"] + words[at + 1:]) | join(" ") }}
        Does "{{ span2_text }}" refer to "{{ span1_text }}"?
      - |-
        {% set words = text.split() %}{% set at = span2_index | int -%}
        {% set at = at + 1 if span2_text not in words[at] and span2_text in words[at + 1:at + 2] else at -%}
        {{ (words[:at] + ["*" ~ words[at] ~ "*"] + words[at + 1:]) | join(" ") }}
        Pronoun: {{ span2_text }}
        Candidate: {{ span1_text }}
        Do they match?
    answers:
      - {"false": "No", "true": "Yes"}
      - {"false": "false", "true": "true"}
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: |-
      {% set before = text.split()[:span2_index | int] | join(" ") -%}
      {% set after = text[before | length + span2_text | length + 1:] -%}
      Passage: {{ (before ~ " *" ~ span2_text ~ "*" ~ after)
        | replace(" n't", "n't") | replace(" )", ")") | replace("( ", "(") | replace('" ', '"')
        | replace(' "', '"') | replace(" '", "'") | replace(" .", ".") | replace(" ,", ",") }}
      Question: In the passage above, does the pronoun "*{{ span2_text }}*" refer to "*{{ span1_text }}*"?
    answers: {"false": "no", "true": "yes"}

worked_examples:
  labelled_by: model
  rows:
    - text: The vase fell off the shelf because it was too near the edge.
      span1_text: The vase
      span2_text: it
      span2_index: 7
      label: "true"
    - text: Rosa thanked Ingrid because she had mended the gate.
      span1_text: Rosa
      span2_text: she
      span2_index: 4
      label: "false"
    - text: The lorry could not pass under the bridge because it was too low.
      span1_text: The lorry
      span2_text: it
      span2_index: 9
      label: "false"
    - text: Omar lent Felix a coat because he was shivering.
      span1_text: Felix
      span2_text: he
      span2_index: 6
      label: "true"
    - text: The crows chased the cats away from their nests.
      span1_text: The crows
      span2_text: their
      span2_index: 7
      label: "true"
    - text: The nurses woke the patients because they needed their pills.
      span1_text: The nurses
      span2_text: they
      span2_index: 6
      label: "false"
    - text: I moved the soup from the pot to the bowl until it was empty.
      span1_text: the bowl
      span2_text: it
      span2_index: 11
      label: "false"
    - text: Lena beat Priya at chess, and she was proud of the win.
      span1_text: Lena
      span2_text: she
      span2_index: 6
      label: "true"
