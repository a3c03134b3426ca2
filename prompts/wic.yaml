title: Has the word one meaning in both sentences?
data:
  repo: aps/super_glue
  config: wic
  split: validation
  original: WiC/val.jsonl
  size: 638
test_data: {repo: aps/super_glue, config: wic, split: test, original: WiC/test.jsonl}
fields: [word, sentence1, sentence2, start1, end1]
labels: ["false", "true"]
metrics: [accuracy]

templates:
  default:
    version: 1
    instruction:
      - >-
        Does the word have the same meaning in both sentences? Answer {{ answers["true"] }} or
        {{ answers["false"] }}.
      - >-
        You edit a dictionary. Say {{ answers["true"] }} if one sense covers both uses of the word,
        and {{ answers["false"] }} if not.
      - >-
        Task: word sense comparison. Labels: {{ answers["true"] }} (one sense),
        {{ answers["false"] }} (two senses).
    example:
      - |-
        Word: {{ word }}
        A: {{ sentence1 | trim }}
        B: {{ sentence2 | trim }}
        Same meaning?
      - |-
        1. {{ sentence1 | trim }}
        2. {{ sentence2 | trim }}
        Is "{{ word }}" used in the same way?
    answers:
      - {"false": "No", "true": "Yes"}
      - {"false": "false", "true": "true"}
  lm-eval:
    version: 1
    chat: false
    zero_shot: true
    example: |-
      Sentence 1: {{ sentence1 }}
      Sentence 2: {{ sentence2 }}
      Question: Is the word '{{ sentence1[start1 | int : end1 | int] }}' used in the same way in the two sentences above?
    answers: {"false": "no", "true": "yes"}
  partial-input: {like: default, hide: [sentence1]}

worked_examples:
  labelled_by: model
  rows:
    - word: bank
      sentence1: We picnicked on the bank.
      sentence2: The bank raised its fees.
      start1: 20
      end1: 24
      label: "false"
    - word: pour
      sentence1: Pour the tea.
      sentence2: She poured oil into the pan.
      label: "true"
    - word: key
      sentence1: He lost the key to the shed.
      sentence2: Turn the key in the lock.
      label: "true"
    - word: draw
      sentence1: Draw a circle.
      sentence2: The fair draws large crowds.
      label: "false"
    - word: spring
      sentence1: The spring in the mattress broke.
      sentence2: Lambs are born in spring.
      label: "false"
    - word: climb
      sentence1: They climbed the tower.
      sentence2: The cat climbed a tree.
      label: "true"
    - word: charge
      sentence1: There is no charge for parking.
      sentence2: He denied the charge of theft.
      label: "false"
    - word: edge
      sentence1: The edge of the table.
      sentence2: Stay away from the cliff's edge.
      label: "true"
